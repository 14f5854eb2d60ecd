import { WORKSPACE } from "../layout.ts";
import { COPY_IF_ASKED, PROFILE, RESTORE } from "./checkpoint.ts";

/** Each program that the desktop runs, and Debian's package for it. */
const PACKAGES = {
  Xvfb: "xvfb",
  chromium: "chromium",
  "matchbox-window-manager": "matchbox-window-manager",
  xdotool: "xdotool",
  scrot: "scrot",
  x11vnc: "x11vnc",
  socat: "socat",
  flock: "util-linux",
  unshare: "util-linux",
  mount: "mount",
};

const FLAGS = [
  `--user-data-dir=${PROFILE}/chromium`,
  "--remote-debugging-pipe",
  "--no-first-run",
  "--no-default-browser-check",
  "--hide-crash-restore-bubble",
  "--password-store=basic",
  "--start-maximized",
  "--disable-gpu",
  "--disable-smooth-scrolling",
  "--disable-extensions",
  "--disable-breakpad",
  "--disable-background-networking",
  "--disable-component-update",
  // Some components are fetched on demand in spite of that.
  "--component-updater=url-source=about:blank",
  // A page that is kept for the Back button would keep the password that was typed into it.
  "--disable-back-forward-cache",
  // Many sites keep their session in local storage, which is otherwise written up to a minute late.
  "--enable-aggressive-domstorage-flushing",
  "--disk-cache-dir=/tmp/cache",
  "--disk-cache-size=50000000",
];

/** Debian's `chromium` on the PATH is a script that fails without the host's /etc. */
const CHECK = `
PATH=/usr/lib/chromium:$PATH
missing=
${Object.entries(PACKAGES)
  .map(([program, name]) => `[[ -x $(type -P ${program}) ]] || missing+=" ${name}"`)
  .join("\n")}
[[ -z $missing ]] || fail "Programs are missing. Run: apt install$missing"
`;

/**
 * The newest desktop writes its id to `claim`, and the one before it, on whichever worker, sees that and gives up
 * the lock. So Chromium's own lock is stale. Tabs are not restored, since loading a page again may have effects.
 */
const TAKE_PROFILE = `
echo "$id" >${PROFILE}/claim && exec 9>>${PROFILE}/lock || exit
flock -w 30 9 || fail "Another worker still has this agent's browser open."${RESTORE}rm -rf ${PROFILE}/chromium/{Singleton*,Default/Sessions*} /tmp/.X11-unix/X0
`;

/**
 * Programs in other sandboxes share no memory with this one, hence no MIT-SHM. Keys do not repeat (`-r`), since a
 * busy machine may be late to let go of one.
 *
 * X clients try an abstract socket before the file, and the agent's commands share those with the loopback. So Xvfb
 * does not listen there, and socat holds the name without listening, lest the browser appear on a command's X server.
 */
const START_DISPLAY = `
grep -q "starting data transfer" < <(
  exec socat -d -d -u PIPE ABSTRACT-SENDTO:none,type=1,bind=/tmp/.X11-unix/X0 2>&1 3<&- 4>&-
) || fail "One of your commands has an X server on display :0. Stop it, or give it another number."
read -r _ < <(exec Xvfb :0 -displayfd 1 -screen 0 "$size"x24 -nolisten tcp -nolisten local -noreset -s 0 -r \\
  -extension MIT-SHM -extension GLX 2>/tmp/display.log 3<&- 4>&-) || fail "Xvfb failed: $(</tmp/display.log)"
matchbox-window-manager -use_titlebar no -kbdconfig /dev/null &>/dev/null 3<&- 4>&- &
`;

/**
 * The shell can put a link to the profile into the workspace, so for the browser no link there leads anywhere.
 * The second `unshare` gives up the right to undo that.
 */
const START_BROWSER = `
mkdir -p "$HOME" ${WORKSPACE}/downloads 2>/dev/null
nested="The browser needs Linux 5.10, and user namespaces within the sandbox, which a container or AppArmor may forbid."
unshare --map-root-user --mount true || fail "$nested"
unshare --map-root-user --mount sh -c '
  for folder in ${WORKSPACE} ${WORKSPACE}/shared; do
    mount -o remount,bind,nosymfollow "$folder" && grep -q " $folder [^ ]*nosymfollow" /proc/self/mountinfo ||
      { echo "$0" >&2; exit 1; }
  done
  exec unshare --map-user=1000 --map-group=1000 "$@"
' "$nested" chromium ${FLAGS.join(" ")} \\
  \${http_proxy:+--proxy-server="$http_proxy" --proxy-bypass-list="<-loopback>,\${no_proxy/::1/[::1]}"} about:blank &
browser=$!
exec 3<&- 4>&-
`;

/** A claim that is gone means that the agent was deleted, and then nothing more may be written. */
const WATCH = `
mkfifo /tmp/never && exec 5<>/tmp/never
while kill -0 $browser 2>/dev/null; do
  [[ -e ${PROFILE}/claim ]] || exit 0
  read -r claim <${PROFILE}/claim
  if [[ $claim != "$id" ]]; then
    ((asked++ == 0)) && kill $browser
    ((asked < 50)) || exit 0
  fi${COPY_IF_ASKED}
  read -rt 0.2 -u 5
done
wait $browser
`;

/**
 * Process 1 of a desktop, given an id and a size such as `1280x800`. Its input and output are Chromium's DevTools
 * pipe. It ends when Chromium does.
 */
export const SUPERVISOR = `
id=$1 size=$2
fail() { printf '%s\\n' "$*" >&2; exit 1; }
exec 3<&0 4>&1 </dev/null >/dev/null
cd /tmp
${[CHECK, TAKE_PROFILE, START_DISPLAY, START_BROWSER, WATCH].join("")}`;

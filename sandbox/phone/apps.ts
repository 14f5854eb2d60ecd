import type { Shell } from "./adb.ts";
import { sh } from "./script.ts";

const LAUNCHER = sh`-a android.intent.action.MAIN -c android.intent.category.LAUNCHER`;
const LISTED_APPS = 200;

/** Opens an app as its icon would, and waits until it shows. If there is no such app, the error lists those there are. */
export async function launchApp(shell: Shell, name: string): Promise<void> {
  const listing = await shell(sh`cmd package query-activities --components ${LAUNCHER}`);
  const activities = [...listing.matchAll(/^([\w.]+)\/\S+/gm)].map(([component, app]) => ({
    component,
    app,
  }));
  const activity = activities.find(({ app }) => app === name);
  if (!activity) {
    const apps = [...new Set(activities.map(({ app }) => app))].sort().slice(0, LISTED_APPS);
    throw new Error(`The phone has no app ${name} to open. It has: ${apps.join(", ") || "none"}.`);
  }
  // Whether `am` fails by its exit code, and on which stream it says why, depends on the Android version.
  const said = await shell(
    sh`am start -W ${LAUNCHER} -n ${activity.component} 2>&1 || echo 'Error: am failed.'`,
  );
  const problem = /^(Error:|.*Exception:).*/m.exec(said)?.[0];
  if (problem) throw new Error(`${name} did not open. ${problem}`);
}

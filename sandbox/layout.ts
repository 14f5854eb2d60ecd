// Where a sandbox's programs find its files.

/** All that lasts. It is `HOME` too. */
export const WORKSPACE = "/workspace";
/** Where commands and relative paths start. It holds only what the agent puts there, so git may clone into it or clean it. */
export const PROJECT = `${WORKSPACE}/project`;
export const SHARED = `${WORKSPACE}/shared`;
export const OUTPUT = `${WORKSPACE}/.logs`;

/**
 * The agent may have removed the folder, locked it or put a file in its place. If a full disk keeps it from being
 * made, the command still runs, so that it can clean up, but never among the uploads.
 */
export const ENTER_PROJECT = `
cd ${PROJECT} 2>/dev/null || {
  mkdir -p ${PROJECT} || { mv -T --backup=numbered ${PROJECT} ${PROJECT}.old && mkdir ${PROJECT}; }
  chmod u+rwx ${PROJECT}; cd ${PROJECT} || cd /tmp
} 2>/dev/null
`;

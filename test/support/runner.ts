import { readFileSync } from "node:fs";
import { inject, TestRunner, vi } from "vitest";

const isIntegration = (task) => [(task.options ?? task).tags].flat().includes("integration");

/**
 * Runs each test in one project. In a unit file, a top-level suite or test with `{ tags: "integration" }` belongs to
 * the integration project, and the rest to the unit project. Each drops the other's part. Vitest's own filter would
 * count those tests as skipped, and hide the ones that are skipped for a missing program.
 */
export default class ProjectRunner extends TestRunner {
  #mocksModules = false;

  async importFile(path, source) {
    if (source !== "collect") return super.importFile(path, source);
    // Files share their modules, so one that mocks a module gets fresh ones, and leaves none behind.
    this.#mocksModules = readFileSync(path, "utf8").includes("vi.mock(");
    if (this.#mocksModules) vi.resetModules();
    await super.importFile(path, source);
    if (!inject("splitFiles").includes(path)) return;
    const { tasks } = TestRunner.getCurrentSuite();
    const own = tasks.filter((task) => isIntegration(task) === (this.config.name !== "unit"));
    tasks.splice(0, tasks.length, ...own);
  }

  onBeforeTryTask(test, ...rest) {
    super.onBeforeTryTask(test, ...rest);
    if (this.config.name === "unit" && isIntegration(test))
      throw new Error("The integration project takes only top-level suites and tests. Move this one there.");
  }

  onAfterRunFiles() {
    if (this.#mocksModules) vi.resetModules();
    vi.unstubAllEnvs().unstubAllGlobals().useRealTimers();
    return super.onAfterRunFiles();
  }
}

// Runs before each file of `npm run test:lts`, which would prove nothing on the usual Node or openai.
import { strictEqual } from "node:assert";
import OpenAI from "openai";
import { VERSION } from "openai/version";
import OpenAI7 from "openai7";

const major = (version) => Number.parseInt(version, 10);

strictEqual(major(process.versions.node), 24, `This is Node ${process.version}. Run: npm run test:lts`);
strictEqual(major(VERSION), 7, `This is openai ${VERSION}.`);
strictEqual(OpenAI, OpenAI7, '"openai" is not openai 7.');

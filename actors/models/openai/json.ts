export { parseObject } from "../api/json.ts";

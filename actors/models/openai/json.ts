export { asNumber, asObject, asText, type JsonObject, parseObject } from "../api/json.ts";

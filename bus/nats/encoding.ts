// A message's body and headers, on their way to JetStream and back.

import { headers, type MsgHdrs, MsgHdrsImpl } from "nats";

export interface ApiMessage {
  subject: string;
  seq: number;
  time: string;
  hdrs?: string;
  data?: string;
}

export interface StoredMsg extends Pick<ApiMessage, "subject" | "seq"> {
  time: Date;
  header: MsgHdrs;
  data: Uint8Array;
}

export function toStored({ hdrs, data = "", time, ...rest }: ApiMessage): StoredMsg {
  const header = hdrs ? decodeHeaders(hdrs) : headers();
  return { ...rest, header, data: Buffer.from(data, "base64"), time: new Date(time) };
}

/** The server stores headers that the client refuses to read, and such a message must not block those behind it. */
function decodeHeaders(base64: string): MsgHdrs {
  try {
    return MsgHdrsImpl.decode(Buffer.from(base64, "base64"));
  } catch {
    return headers();
  }
}

export function toHeaders(about: Record<string, string>): MsgHdrs {
  const all = headers();
  for (const [name, value] of Object.entries(about)) all.append(name, value);
  return all;
}

export const encodeJson = (value: unknown): Uint8Array => Buffer.from(JSON.stringify(value));

const utf8 = new TextDecoder();

/** `undefined` for what is not JSON: anyone who may publish can put anything on a subject. */
export function decodeJson(bytes: Uint8Array): unknown {
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch {
    return undefined;
  }
}

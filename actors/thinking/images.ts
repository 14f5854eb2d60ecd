import type { Attachment } from "../../base/attachment.ts";
import type { Message } from "../../machines/message.ts";
import { type TrajectoryMessage, withLine } from "../../machines/projection.ts";
import type { Agent } from "../agent/agent.ts";

const resolved = new WeakMap<TrajectoryMessage, Message>();

const hasImages = (message: TrajectoryMessage): boolean => message.role === "user" && !!message.images;

/** The transcript with a URL for each image. A stored one is read once, and goes as a data URL. */
export async function withImages(
  agent: Agent,
  messages: readonly TrajectoryMessage[],
): Promise<readonly Message[]> {
  if (!messages.some(hasImages)) return messages as readonly Message[];
  return Promise.all(messages.map((message) => resolved.get(message) ?? resolve(agent, message)));
}

async function resolve(agent: Agent, message: TrajectoryMessage): Promise<Message> {
  if (message.role !== "user" || !message.images) return message as Message;
  const urls = await Promise.all(message.images.map((image) => urlOf(agent, image)));
  const images = urls.filter((url) => url !== undefined).map((url) => ({ url }));
  const { images: _, ...bare } = message;
  const told =
    images.length < urls.length
      ? withLine(bare, "\n(An attached image is not shown: its blob is not stored.)")
      : bare;
  const result = { ...told, ...(images.length > 0 && { images }) } as Message;
  resolved.set(message, result);
  return result;
}

async function urlOf({ bus, key }: Agent, image: Attachment): Promise<string | undefined> {
  if ("url" in image) return image.url;
  const bytes = await bus.getBlob(key, image.blob);
  return bytes && `data:${image.mediaType};base64,${Buffer.from(bytes).toString("base64")}`;
}

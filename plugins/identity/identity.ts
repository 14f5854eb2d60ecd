import { z } from "zod";

/** The name and the mail address that an agent goes by in the world. */
export interface Identity {
  /** One line of up to 200 characters, without `<` or `>`. */
  name?: string | undefined;
  /** A bare address, such as `ada@example.com`. Addresses are compared without regard to case. */
  email?: string | undefined;
}

/** One address, with nothing in it that could end a header or add another. */
export const MAIL_ADDRESS = /^[^\s\p{Cc}@<>(),;:"]+@[^\s\p{Cc}@<>(),;:"]+$/u;

export const identitySchema = z.strictObject({
  name: z
    .string()
    .max(200)
    .regex(/^(?=.*\S)[^\p{Cc}\p{Cs}\p{Zl}\p{Zp}<>]+$/u, 'expected one line of text, without "<" or ">"')
    .optional(),
  email: z.string().max(254).regex(MAIL_ADDRESS, "expected one address, such as ada@example.com").optional(),
});

import { z } from "zod";

/** A phone number as a person types or pastes it, read as E.164. A country is never guessed. */
export const phoneNumberSchema = z
  .string()
  .transform((typed) =>
    typed
      .normalize("NFKC")
      // Contact lists wrap a number in invisible marks of direction.
      .replace(/[\s\p{Cf}\p{Pd}./]/gu, "")
      .replace(/^tel:/i, "")
      // The zero in "+44 (0)20" is dialled only inside the country.
      .replace("(0)", "")
      .replace(/[()]/g, "")
      .replace(/^00/, "+"),
  )
  .pipe(
    z
      .string()
      .regex(/^\+?\d*$/, { abort: true, error: "A phone number cannot have letters or an extension" })
      .regex(/^\+[1-9]/, {
        abort: true,
        error: "A phone number starts with + and its country code, as in +1 415 555 0100",
      })
      .regex(/^\+\d{7,15}$/, "A phone number has 7 to 15 digits, with its country code"),
  );

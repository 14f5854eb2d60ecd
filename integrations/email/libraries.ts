import { importOptional } from "../../base/optional-imports.ts";

export const loadReaders = () =>
  importOptional(
    "imapflow postal-mime html-to-text",
    Promise.all([import("imapflow"), import("postal-mime"), import("html-to-text")]),
  );

export const loadSenders = () =>
  importOptional(
    "nodemailer",
    Promise.all([import("nodemailer/lib/mail-composer"), import("nodemailer/lib/smtp-connection")]),
  );

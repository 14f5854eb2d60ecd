import { loadPeers } from "../peers.ts";

export const loadReaders = () =>
  loadPeers(
    "imapflow postal-mime html-to-text",
    Promise.all([import("imapflow"), import("postal-mime"), import("html-to-text")]),
  );

export const loadSenders = () =>
  loadPeers(
    "nodemailer",
    Promise.all([import("nodemailer/lib/mail-composer"), import("nodemailer/lib/smtp-connection")]),
  );

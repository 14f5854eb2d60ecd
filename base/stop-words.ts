const STOP_WORDS = [
  ...["stop", "cancel", "abort", "halt"],
  ...["停止", "停下", "停", "取消", "中止", "别做了", "別做了"],
  ...["止めて", "やめて", "ストップ", "キャンセル", "중지", "멈춰", "취소"],
  ...["stopp", "abbrechen", "arrête", "arrete", "annuler", "cancelar", "detente", "стоп", "отмена"],
];
const ONLY_STOP_WORDS = new RegExp(`^(?:please)?(?:${STOP_WORDS.join("|")})+(?:it|that|now)?(?:please)?$`);
const LONGEST_STOP = 64;

/** "Stop!", "please stop" and "ＳＴＯＰ" are stop words. "Stop?" and "stop at the bank" are not. */
export function isStopWord(content: unknown): boolean {
  if (typeof content !== "string" || content.length > LONGEST_STOP) return false;
  return ONLY_STOP_WORDS.test(
    content
      .normalize("NFKC")
      .toLowerCase()
      .replace(/[^\p{L}\p{N}?]/gu, ""),
  );
}

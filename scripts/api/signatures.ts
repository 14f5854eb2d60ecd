import { type Node, type SignatureDeclaration, SyntaxKind } from "typescript/ast";
import { type Checker, type Symbol as CompilerSymbol, type Signature, SignatureKind } from "typescript/sync";

export interface Overload {
  signature: string;
  /** The TSDoc of this overload alone. */
  comment: string | undefined;
}

/** On one line, without comments or the trailing separators of a formatted list. */
const textOf = (node: Node): string =>
  node
    .getText()
    .replace(/\/\*.*?\*\//gs, "")
    .replace(/\s+/g, " ")
    .replace(/[,;] }/g, " }");

const commentOf = (node: Node): string | undefined =>
  /^\s*\/\*\*(.*?)\*\//s.exec(node.getFullText())?.[1]?.replace(/^ *\*/gm, "");

/** The types are quoted from the source, because the compiler would expand each one that a schema has inferred. */
function written(checker: Checker, signature: Signature, declaration?: SignatureDeclaration): string {
  const generics = declaration?.typeParameters?.map(textOf).join(", ");
  const symbols = signature.getParameters();
  const hasOptions = symbols.some(({ name }) => name === "options");
  const parameters = symbols.map((symbol, index) => {
    const { name, type, questionToken, initializer, dotDotDotToken } = declaration?.parameters[index] ?? {};
    const isDestructured = name && name.kind !== SyntaxKind.Identifier;
    const label = isDestructured ? (hasOptions ? textOf(name) : "options") : symbol.name;
    const shape = type ? textOf(type) : checker.typeToString(checker.getTypeOfSymbol(symbol));
    return `${dotDotDotToken ? "..." : ""}${label}${questionToken || initializer ? "?" : ""}: ${shape}`;
  });
  const head = `${generics ? `<${generics}>` : ""}(${parameters.join(", ")})`;
  if (signature.isConstruct) return head;
  return `${head}: ${declaration?.type ? textOf(declaration.type) : checker.typeToString(signature.getReturnType())}`;
}

/** The ways to call a function, a method or a constructor. Any other value has none. */
export function overloadsOf(checker: Checker, symbol: CompilerSymbol, name: string): Overload[] {
  const type = checker.getTypeOfSymbol(symbol);
  return [...type.getCallSignatures(), ...checker.getSignaturesOfType(type, SignatureKind.Construct)].map(
    (each) => {
      const declaration = each.declaration?.resolve() as SignatureDeclaration | undefined;
      return {
        signature: `${each.isConstruct ? "new " : ""}${name}${written(checker, each, declaration)}`,
        comment: declaration && commentOf(declaration),
      };
    },
  );
}

// Colours Python, the C++ inside its long strings, and diffs. It only ever makes text nodes.
"use strict";

const words = (list) => `\\b(?:${list.trim().split(/\s+/).join("|")})\\b`;
const grammar = (kinds) =>
  new RegExp(Object.entries(kinds).map(([kind, form]) => `(?<${kind}>${form})`).join("|"), "g");

const QUOTED = /"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'/.source;
const NUMBER = /\b\d[\w.]*/.source;
const CALL = /\b[A-Za-z_]\w*(?=\(|<<<)/.source;

const PYTHON = grammar({
  comment: "#.*",
  long: /"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)/.source,
  string: QUOTED,
  keyword: words(`and as assert break class continue def del elif else except False finally for from
    global if import in is lambda None not or pass raise return True try while with yield`),
  number: NUMBER,
  call: CALL,
});

const CPP = grammar({
  comment: /\/\/.*|\/\*[^]*?(?:\*\/|$)/.source,
  string: QUOTED,
  keyword: `#\\s*[a-z]+|\\b__[a-z_]+__\\b|${words(`asm break case const constexpr continue do else
    extern false for if inline namespace nullptr return sizeof static struct switch template true
    typedef typename using volatile while`)}`,
  type: words(`auto bool char double float[234]? half2? int[234]? long short size_t u?int\\d+_t
    unsigned void dim3`),
  number: NUMBER,
  call: CALL,
});

function* tokens(text, language) {
  let end = 0;
  for (const found of text.matchAll(language)) {
    const kind = Object.keys(found.groups).find((name) => found.groups[name] !== undefined);
    const token = found[0];
    yield ["", text.slice(end, found.index)];
    end = found.index + token.length;
    if (kind === "long" && token.includes(";") && token.length > 6) {
      yield ["string", token.slice(0, 3)];
      yield* tokens(token.slice(3, -3), CPP);
      yield ["string", token.slice(-3)];
    } else {
      yield [kind === "long" ? "string" : kind, token];
    }
  }
  yield ["", text.slice(end)];
}

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function codeLines(text) {
  const lines = [element("span", "line")];
  for (const [kind, token] of tokens(text.trimEnd(), PYTHON)) {
    token.split("\n").forEach((piece, index) => {
      if (index) {
        lines.at(-1).append("\n");
        lines.push(element("span", "line"));
      }
      if (piece) lines.at(-1).append(kind ? element("span", kind, piece) : piece);
    });
  }
  return lines;
}

function diffLines(text) {
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  return text.split("\n").map((line) => element("span", kinds[line[0]] ?? "same", `${line}\n`));
}

function fill(node, text) {
  const split = { code: codeLines, diff: diffLines }[node.dataset.as];
  node.replaceChildren();
  for (const part of split ? split(text) : [text]) node.append(part);
}

"""Damages good input the way that editing does, only more often."""

import re

ODD = [
    *" \t\n\r\0\\'\"`$#@%&*!?+-.,:;/|<>=()[]{}\ufeff\xa0\x85\u2028\xe9\xdf\u0130\u0663\xb2\U0001f600",
    *["", "0", "-1", "1.5", "1e999", "nan", "999999999", "9" * 30, "9" * 5000, "x" * 300, "999999999d", "0s"],
    *["null", "true", "[]", "{}", "[[]]", "[{}]", "[null]", "''", "' '", "&a ", "*a", "<<: ", "? ", "!!str ", "---\n"],
    *["${", "${x}", "${x:%Y}", "${x:name}", "${env.X}", "${schema.x}", "${row.x}", "$$", "--", "/*", "*/", ".."],
    *['"\\0"', '"\\ud800"', '"\\n"', "0001-01-01", "9999-12-31", "2027-02-29", "1970-01-01 00:00+23:59", "24:00"],
]


def tokens(text):
    return re.findall(r"\w+|\s+|.", text, re.DOTALL) or [""]


def mutate(chance, text, others):
    """`others` are texts of its kind, which lend words and lines."""
    for _ in range(chance.choice([1, 1, 1, 2, 2, 4])):
        cut = chance.choice([tokens, tokens, _values, _values, lambda each: each.splitlines(keepends=True) or [""]])
        parts, lent = cut(text), cut(chance.choice(others))
        at, source = chance.randrange(len(parts)), chance.randrange(len(lent))
        length = chance.choice([0, 1, 1, 1, 3])
        if cut is _values:
            at, source, length = at | 1, source | 1, 1
        new = [[], [chance.choice(ODD)], parts[at : at + length] * 2, lent[source : source + (length or 3)]]
        parts[at : at + length] = chance.choices(new, [1, 3, 1, 3])[0]
        text = "".join(parts[: at + 1] if chance.random() < 0.03 else parts)
    return text


def _values(text):
    """Every second part is a value in YAML or XML. Changing only that keeps the syntax, so it gets further."""
    return re.split(r"((?:(?<=: )|(?<=CDATA\[))[^\n,{}\[\]]+)", text)

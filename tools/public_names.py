"""Compares the declarations that the manual shows with tests/public_names.txt.

A line that has gone would break users' programs. A new one must be kept for ever, so it is listed
on purpose, with --update. Needs Debian's python3-clang-19.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, Index, TranslationUnit
from clang.cindex import CursorKind as Kind

ROOT = Path(__file__).resolve().parent.parent
INCLUDE = ROOT / "include"
LIST = ROOT / "tests" / "public_names.txt"

CLASSES = (Kind.CLASS_DECL, Kind.STRUCT_DECL, Kind.CLASS_TEMPLATE)
FUNCTIONS = (Kind.FUNCTION_DECL, Kind.FUNCTION_TEMPLATE, Kind.CXX_METHOD, Kind.CONSTRUCTOR)
ALIASES = (Kind.TYPE_ALIAS_DECL, Kind.TYPEDEF_DECL, Kind.TYPE_ALIAS_TEMPLATE_DECL)
PARAMETERS = (Kind.TEMPLATE_TYPE_PARAMETER, Kind.TEMPLATE_NON_TYPE_PARAMETER)
# Of operators, rules and the words of patterns, only the type is public.
OPAQUE_HEADERS = re.compile(r"fusile/(ops/|rules/(?!rewrite)|pattern/vocabulary|fusion/patterns)")

Declaration = tuple[str, str]


def public_headers() -> list[Path]:
    headers = [INCLUDE / "fusile.h", *sorted(INCLUDE.glob("fusile/**/*.hpp"))]
    return [header for header in headers if "detail" not in header.relative_to(INCLUDE).parts]


def header_of(cursor: Cursor) -> str | None:
    file = cursor.location.file
    path = Path(file.name) if file else None
    return str(path.relative_to(INCLUDE)) if path and path.is_relative_to(INCLUDE) else None


def template_head(cursor: Cursor) -> str:
    names = [child.spelling or "_" for child in cursor.get_children() if child.kind in PARAMETERS]
    names = [name for name in names if ":" not in name]  # Those stand for `auto` parameters.
    return f"<{', '.join(names)}>" if names else ""


def spelling(cursor: Cursor) -> str | None:
    """What a user can rely on, without the scope; nothing for what is no declaration of its own."""
    name, kind = str(cursor.spelling), cursor.kind
    if kind in FUNCTIONS or kind == Kind.CONVERSION_FUNCTION:
        if cursor.is_deleted_method() or name.startswith("<deduction guide"):
            return None
        name = name.partition("<")[0] if kind == Kind.CONSTRUCTOR else name
        if "(lambda at" in cursor.type.spelling:  # A deduced type, spelt with this machine's paths.
            return f"{cursor.displayname} -> auto"
        result, _, rest = cursor.type.spelling.partition("(")
        call = f"{name}{template_head(cursor)}({rest}"
        return call if kind == Kind.CONSTRUCTOR or "->" in rest else f"{call} -> {result.strip()}"
    if kind in CLASSES:
        return name + template_head(cursor) if cursor.is_definition() else None
    if kind in (Kind.FIELD_DECL, Kind.VAR_DECL):
        return f"{name}: {cursor.type.spelling}"
    if kind == Kind.ENUM_CONSTANT_DECL:
        return f"{name} = {cursor.enum_value}"
    if kind in ALIASES:
        return name + template_head(cursor)
    # libclang does not expose variable templates by kind.
    others = (Kind.ENUM_DECL, Kind.CONCEPT_DECL, Kind.USING_DECLARATION, Kind.UNEXPOSED_DECL)
    return name if kind in others and name.isidentifier() else None


def declarations(parent: Cursor, scope: str) -> Iterator[Declaration]:
    for cursor in parent.get_children():
        header = header_of(cursor)
        hidden = cursor.access_specifier in (AccessSpecifier.PRIVATE, AccessSpecifier.PROTECTED)
        if header is None or hidden or cursor.spelling == "detail":
            continue
        inner = f"{scope}{cursor.spelling}::"
        if cursor.kind == Kind.NAMESPACE:
            yield from declarations(cursor, inner)
        elif cursor.kind in (Kind.LINKAGE_SPEC, Kind.FRIEND_DECL) or cursor.is_anonymous():
            yield from declarations(cursor, scope)
        elif cursor.kind == Kind.MACRO_DEFINITION:
            if cursor.spelling in ("FUSILE_PLUGIN", "FUSILE_API_LEVEL"):
                yield header, cursor.spelling
        elif parent.kind == Kind.NAMESPACE and cursor.semantic_parent.kind in CLASSES:
            continue  # A member that is defined outside its class.
        elif cursor.semantic_parent is not None and cursor.semantic_parent.spelling == "detail":
            continue  # It is befriended or defined here, by its qualified name.
        elif text := spelling(cursor):
            text = text.replace("detail::matching::ListFor", "PatternList")
            if "detail::" not in text:
                yield header, scope + re.sub(r"\b(std|fusile)::", "", text)
            opens = cursor.kind in CLASSES and not OPAQUE_HEADERS.match(header)
            if opens or cursor.kind == Kind.ENUM_DECL:
                yield from declarations(cursor, inner)


def words_of_manual() -> set[str]:
    """The identifiers in the examples, in the C header, and in what the manual sets as code."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    sources = [
        INCLUDE / "fusile.h",
        *ROOT.glob("examples/**/*.[ch]"),
        *ROOT.glob("examples/**/*pp"),
    ]
    code = [source.read_text(encoding="utf-8") for source in sources]
    for page in pages:
        code += re.findall(r"```.*?```|`[^`]+`", page.read_text(encoding="utf-8"), re.DOTALL)
    return set(re.findall(r"[A-Za-z_]\w*", " ".join(code)))


def is_shown(text: str, words: set[str]) -> bool:
    """A member counts if its class is named too. An operator function goes with its class."""
    name = re.split(r"[<( ]|: ", text, maxsplit=1)[0]
    return all(part in words or part.startswith("operator") for part in name.split("::")[-2:])


def find_declarations() -> list[Declaration]:
    source = "".join(f'#include "{header}"\n' for header in public_headers())
    options = TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    options |= TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
    arguments = ["-std=c++20", f"-I{INCLUDE}"]
    unit = Index.create().parse("all.cpp", arguments, [("all.cpp", source)], options)
    if errors := [str(each) for each in unit.diagnostics if each.severity >= each.Error]:
        sys.exit("\n".join(errors))
    found = [(h, text.removeprefix("fusile::")) for h, text in declarations(unit.cursor, "")]
    return sorted(dict.fromkeys(found), key=lambda declaration: declaration[0])


def ambiguous_types(found: list[Declaration]) -> list[str]:
    """Users say `using namespace` of both fusile and fusile::pattern."""
    types = {match[1] for _, text in found if (match := re.fullmatch(r"([\w:]+)(<.*>)?", text))}
    # The one in `pattern` is a using-declaration of the other.
    return sorted(name for name in types - {"PatternCount"} if f"pattern::{name}" in types)


def as_text(found: list[Declaration]) -> str:
    lines = []
    for place, (header, text) in enumerate(found):
        if place == 0 or header != found[place - 1][0]:
            lines.append(header)
        lines.append(f"  {text}")
    return "\n".join(lines) + "\n"


def from_text(text: str) -> list[Declaration]:
    found, header = [], ""
    for line in text.splitlines():
        if line.startswith(" "):
            found.append((header, line.strip()))
        else:
            header = line
    return found


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="write the list anew")
    declared = find_declarations()
    words = words_of_manual()
    found = [(header, text) for header, text in declared if is_shown(text, words)]
    if parser.parse_args().update:
        LIST.write_text(as_text(found), encoding="utf-8")
    listed = from_text(LIST.read_text(encoding="utf-8"))
    problems = [
        f"{h}: a released name is gone: {text}" for h, text in listed if (h, text) not in declared
    ]
    problems += [f"{h}: not yet listed: {text}" for h, text in found if (h, text) not in listed]
    if not problems and found != listed:
        problems.append("the manual shows other names, or their order has changed")
    problems += [
        f"{name} is in both fusile and fusile::pattern" for name in ambiguous_types(declared)
    ]
    return "\n".join(problems) or None


if __name__ == "__main__":
    sys.exit(main())

"""What a release offers, the next must too. The lists in promised/ hold it, one fact a line."""

import json
import os
import re
import warnings
from pathlib import Path

import pytest
from harness import build, require, run

import krylovd

pytestmark = pytest.mark.heavy
PROMISED = Path(__file__).parent / "promised"
TYPE_WORDS = r"(?:const |struct )*\w+"


def keep_promise(name, facts):
    path, facts = PROMISED / f"{name}.txt", set(facts)
    promised = set(path.read_text().splitlines())
    gone, new = sorted(promised - facts), sorted(facts - promised)
    assert not gone, "programs rely on these, which are gone or changed:\n" + "\n".join(gone)
    if os.environ.get("KRYLOVD_RECORD_INTERFACE"):
        path.write_text("".join(f"{fact}\n" for fact in sorted(facts)))
    elif new:
        advice = f"to add them to {path.name}, run this test with KRYLOVD_RECORD_INTERFACE=1"
        warnings.warn(f"not yet promised: {new}; {advice}", stacklevel=1)


def exported(library):
    if not library.exists():
        pytest.skip(f"{library.name} was not built")
    names = run([require("nm"), "-D", "--defined-only", "--just-symbols", library]).stdout.split()
    soname = re.search(r"SONAME.*\[(.*)\]", run([require("readelf"), "-d", library]).stdout)[1]
    return [f"{soname} {name}" for name in names]


def test_exported_names(prefix):
    facts = exported(prefix / "lib/libkrylovd.so") + exported(prefix / "lib/libkrylovd_mpi.so")
    assert all(re.fullmatch(r"\S+ kd_[a-z]\w*", fact) for fact in facts)
    keep_promise("symbols", facts)


def test_fortran_procedures(prefix):
    facts = exported(prefix / "lib/libkrylovd_fortran.so")
    keep_promise("fortran", (fact for fact in facts if re.search(r"_MOD_([a-z]|__vtab_)", fact)))


def declarations(prefix):
    text = "".join((prefix / "include" / name).read_text() for name in ("krylovd.h", "krylovd_mpi.h"))
    return " ".join(re.sub(r"/\*.*?\*/|^#[^\n]*", "", text, flags=re.DOTALL | re.MULTILINE).split())


def test_c_functions(prefix):
    def without_names(parameters):
        return re.sub(r"(?<=[\w*]) ?(?<=[ *])\w+(?=,|$)", "", parameters)

    found = re.findall(rf"({TYPE_WORDS} \**(?:kd_\w+|\(\*kd_\w+\)))\(([^()]*)\);", declarations(prefix))
    keep_promise("c-functions", (f"{head}({without_names(parameters)})" for head, parameters in found))


def test_c_structs_and_constants(prefix, tmp_path):
    """Sizes are left out, since a struct may grow at its end."""
    text = declarations(prefix)
    numbers = {f"{name} =": name for name in re.findall(r"\b(KD_\w+) =", text)}
    for struct, body in re.findall(r"typedef struct (\w+) {(.*?)}", text):
        for kind, members in re.findall(rf"({TYPE_WORDS}) ([^;]+);", body):
            for stars, member in (re.fullmatch(r"(.*?)(\w+)", each).groups() for each in members.split(", ")):
                numbers[f"{struct}: {kind} {stars}{member} at"] = f"offsetof({struct}, {member})"
    source = tmp_path / "numbers.c"
    lines = [f'printf("{fact} %ld\\n", (long){number});' for fact, number in numbers.items()]
    source.write_text("\n".join(["#include <krylovd.h>", "#include <stdio.h>", "int main(void) {", *lines, "}"]))
    keep_promise("c-layout", run([build("cc", source, tmp_path)]).stdout.splitlines())


def test_python_names():
    classes = {name: each for name in krylovd.__all__ if isinstance(each := getattr(krylovd, name), type)}
    members = [
        f"{name}.{member}"
        for name, each in classes.items()
        for base in each.__mro__
        if base.__module__.startswith("krylovd")
        for member in [*vars(base), *getattr(base, "__dataclass_fields__", ())]
        if not member.startswith("_")
    ]
    keep_promise("python", [*krylovd.__all__, *members])


def wire_facts(messages, enums):
    for enum in enums:
        yield from (f"{enum.full_name}.{value.name} = {value.number}" for value in enum.values)
    for message in messages:
        for field in message.fields:
            scalars = {getattr(field, name): name[5:].lower() for name in dir(field) if name.startswith("TYPE_")}
            named = field.message_type or field.enum_type
            kind = named.full_name if named else scalars[field.type]
            # Newer releases of protobuf have replaced `label`.
            is_repeated = field.label == field.LABEL_REPEATED if hasattr(field, "label") else field.is_repeated
            repeated = "repeated " * is_repeated
            oneof = f", in {field.containing_oneof.name}" if field.containing_oneof else ""
            yield f"{field.full_name} = {field.number}: {repeated}{kind}{oneof}"
        yield from wire_facts(message.nested_types, message.enum_types)


def test_wire_schema(schema):
    file = schema.DESCRIPTOR
    keep_promise("wire", wire_facts(file.message_types_by_name.values(), file.enum_types_by_name.values()))


def test_flags():
    commands = re.findall(r"^  (\w+)", run(["krylovctl", "--help"]).stdout, re.MULTILINE)
    facts = []
    for program in [["krylovd"], *(["krylovctl", command] for command in commands)]:
        text = run([*program, "--help"]).stdout
        for letter, flag, value in re.findall(r"^  (?:(-\w), )?(--[\w-]+)( \S+)?", text, re.MULTILINE):
            values = [f" {word}" for word in value.strip().split("|")] if "|" in value else [" VALUE" * bool(value)]
            facts += [f"{' '.join(program)} {form}{each}" for form in filter(None, (letter, flag)) for each in values]
    keep_promise("flags", facts)


def test_options(tmp_path):
    facts = []
    table = run(["krylovd", "--list-options"]).stdout
    for name, values in re.findall(r"^\| `(\S+)` \| .*? \| (.*?) \|", table, re.MULTILINE):
        words = re.findall(r"[\w-]+", re.sub(r"(^| or )a .*", "", values))
        facts += [name, *(f"{name}={word}" for word in words)]
    with pytest.raises(krylovd.InputError) as refusal:
        krylovd.Client(f"ipc://{tmp_path}/absent", unknown=1)
    names = re.search(r"a connection takes (.*), and the solver", str(refusal.value))[1]
    keep_promise("options", [*facts, *(f"connection: {name}" for name in re.split(", | and ", names))])


def key_paths(value, path):
    if isinstance(value, dict):
        for key, child in value.items():
            yield f"{path}.{key}"
            yield from key_paths(child, f"{path}.{key}")
    elif isinstance(value, list):
        for child in value:
            yield from key_paths(child, f"{path}[]")


SESSION = """
generate reservoir 4 4 3 a.mtx
info a.mtx
solve a.mtx a_rhs.mtx --set history=true -o x.mtx
solve absent.mtx
bench a.mtx --repeat 1
bench tensor --order 2 --elements 2 --assembled --repeat 1
bench --dense 16 32 4 --repeat 1
lstsq a.mtx a_rhs.mtx
multiply a.mtx a_rhs.mtx
upload a.mtx --name a
submit a a_rhs.mtx
wait JOB
list
jobs
fetch JOB
cancel JOB
dump a b.mtx
remove a
keygen key
status
devices
drain
stop
"""


def test_json_keys(start_daemon, tmp_path):
    daemon = start_daemon(device="cpu")
    facts, job = [], ""
    for line in SESSION.strip().splitlines():
        if line == "stop":
            daemon = start_daemon(device="cpu")
        words = line.replace("JOB", job).split()
        done = run(["krylovctl", *words, "--json"], env={"KRYLOVD_SERVER": daemon.address}, cwd=tmp_path, status=None)
        assert bool(done.returncode) == ("absent" in line), done.stderr
        report = json.loads(done.stdout)
        job = str(report["job"]) if words[0] == "submit" else job
        facts += key_paths(report, words[0])
    keep_promise("json", facts)

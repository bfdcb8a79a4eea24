"""The manual page and the bash completion say what --help says."""

import os
import re
import subprocess

import pytest

from recording import BUILD, CHECKOUT, PROGRAM

MANUAL = BUILD / "bpftrace-otf2.1"
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
# What bash does before it calls a completion function; compopt works only at a real prompt.
COMPLETE = """
    . /usr/share/bash-completion/bash_completion
    . "$1"
    compopt() { :; }
    COMP_LINE=$2 COMP_POINT=${#2} COMP_WORDS=("${@:3}") COMP_CWORD=$(($# - 3))
    $(complete -p bpftrace-otf2 | cut -d' ' -f3) "$3" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    printf '%s\\n' "${COMPREPLY[@]}"
"""


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def subcommands():
    listed = output(PROGRAM, "--help").partition("\nSubcommands")[2]
    names = re.findall(r"^  (\w+)", listed, re.MULTILINE)
    assert "report" in names
    return names


def helps():
    """subcommand, or "" for recording -> its help"""
    return {
        n: output(PROGRAM, *n.split(), "--help").partition("\nSubcommands")[0] for n in ["", *subcommands()]
    }


def long_options(text):
    return set(re.findall(r"^ {2,7}(?:-\w, )?(--[\w-]+)", text, re.MULTILINE))


def completions(line, folder=None):
    line = f"bpftrace-otf2 {line}"
    words = re.findall(r"[=:]|[^\s=:]+", line) + [""] * line.endswith(" ")
    script = ("bash", "-c", COMPLETE, "bash", BUILD / "bpftrace-otf2.bash", line, *words)
    return set(output(*script, cwd=folder, env={"PATH": f"{BUILD}:/usr/bin"}).split())


def test_version_is_the_makefiles():
    version = re.search(r"VERSION := (\S+)", (CHECKOUT / "Makefile").read_text())[1]
    assert output(PROGRAM, "--version") == f"bpftrace-otf2 {version}\n"
    assert f"bpftrace-otf2 {version}" in MANUAL.read_text().splitlines()[0]
    for path in (path for path in (CHECKOUT / "deploy").rglob("*") if path.is_file()):
        assert set(re.findall(r"bpftrace-otf2:(\S+)", path.read_text())) <= {version}, path


def test_manual_has_the_words_of_every_help():
    page = output(
        "man", "--warnings", "-l", MANUAL, env={"PATH": "/usr/bin", "MANWIDTH": "400", "LANG": "C.UTF-8"}
    )
    parts = re.split(r"^([A-Z][A-Z ]+)$", page, flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    forms = []
    for name, text in helps().items():
        usage, _, rest = text.removeprefix("Usage:").partition("\n\n")
        forms += usage.split()
        without_colons = re.sub(r"^(\S.*):$", r"\1", rest, flags=re.MULTILINE)
        assert sections[name.upper() or "RECORDING"].split() == without_colons.split()
    assert sections["SYNOPSIS"].split() == forms


def test_completion_offers_the_options_of_every_help():
    for name, text in helps().items():
        assert completions(f"{name} --") == long_options(text) | {"--help"}
    assert completions("") == set(subcommands())


def test_completion_offers_the_choices_of_every_help():
    checked = 0
    for name, text in helps().items():
        for option, choices in re.findall(
            r"^ {2,6}(?:-\w, )?(--[\w-]+)(?: |\[=)([\w-]+\|[\w|-]+)", text, re.M
        ):
            assert completions(f"{name} {option}=") == set(choices.split("|"))
            checked += 1
    assert checked >= 4


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("report --format j", {"json"}),
        ("report zz", {"zz-folder"}),
        ("report zz-folder -o zz", {"zz-folder", "zz-file"}),
        ("doctor zz", set()),
        ("-o zz", {"zz-folder"}),
        ("--output-trace=zz", {"zz-folder"}),
        ("-U roo", {"root"}),
        ("-k boot", {"boottime"}),
        ("-e cpu-cl", {"cpu-clock"}),
        ("-F ", set()),
        ("--call-graph --no-ker", {"--no-kernel"}),
        ("--call-graph fp --no-ker", {"--no-kernel"}),
        ("recov", {"recover"}),
        ("-F 99 sha256s", {"sha256sum"}),
        ("--dwarf=none -- sha256s", {"sha256sum"}),
        ("-o out sha256sum --bin", {"--binary"}),
    ],
)
def test_values_and_commands_complete(tmp_path, line, expected):
    (tmp_path / "zz-folder").mkdir()
    (tmp_path / "zz-file").touch()
    assert completions(line, tmp_path) == expected


def test_a_list_of_pids_completes():
    assert f"1,{os.getpid()}" in completions("-p 1,")


@pytest.mark.parametrize(
    ("page", "option"),
    [("options.md", "--generate-markdown"), ("mpi-functions.md", "--generate-mpi-functions")],
)
def test_a_generated_page_is_current(page, option):
    assert (CHECKOUT / "docs" / page).read_text() == output(PROGRAM, option), "make format"


def test_every_link_of_the_manual_leads_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ]
    assert len(links) > 100
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), f"{page.name}: {link}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
            assert anchor in anchors, f"{page.name}: {link}"


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_recipes_use_options_that_exist():
    known = set().union(*map(long_options, helps().values()))
    used = set(re.findall(r"--\w[\w-]+", (CHECKOUT / "docs/recipes.md").read_text()))
    assert used and used <= known

"""An error's advice, followed literally, works in Python and on the command line."""

import ast
import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer

import ppl_hdp as ph
from ppl_hdp.cli.app import app
from ppl_hdp.cli.options import ReadingOptions

FIT_COMMAND = typer.main.get_command(app).commands["fit"]
ADVICE = re.compile(r"""(\w+)=('[^']*'|"[^"]*"|\d+) \((--[\w-]+ (?:'[^']*'|"'"|[^\s')])+)\)""")
ROWS = [(3, 41), (17, 0), (0, 29), (52, 6), (11, 8)]


def format_rows(header, template):
    return "\n".join([header, *(template(index, a, b) for index, (a, b) in enumerate(ROWS))]) + "\n"


TOKENS = sum(map(sum, ROWS))
CLEAN = format_rows("sample,a,b", lambda i, a, b: f"s{i},{a},{b}")
# Each table, and its number of tokens under the first option that is advised.
CASES = {
    "decimal": ("doc;a;b\nd1;1.200;5\n", 1205),
    "axis": (",ann,bob\nred,1,2\nblue,3,4\n", 10),
    "header": ("shop,5,9\nd1,1,2\nd2,3,0\n", 6),
    "long": ("x,y,z\np,u,1\np,v,2\nq,u,3\n", 6),
    "texts": ("ask,reply\nwhere are the red fish,fish swim in the sea\n", 2),
    "inexact total": (CLEAN + "Total reads,90,95\n", TOKENS),
    "mean": (CLEAN + "Mean,17,17\n", TOKENS),
    "one subtotal": ("sample,a,b,c\ns1,9,8,7\ns2,50,61,72\ns3,40,33,29\ns4,90,94,101\n", 309),
    "suppressed": (
        format_rows("sample,a,b,c", lambda i, a, b: f"s{i},{a},{b},{'<5' if i else 9}"),
        TOKENS + 9,
    ),
    "missing": (CLEAN + "s7,NA,1\n", TOKENS + 1),
    "constants": (format_rows("label,Group,numOtus,a,b", lambda i, a, b: f"0.03,s{i},2,{a},{b}"), TOKENS),
    "odd names": (
        format_rows(
            'sample,a,b,site,"dose, mg",it\'s 1:2', lambda i, a, b: f"s{i},{a},{b},gut,{i % 2},{i * i}"
        ),
        TOKENS,
    ),
    "many measurements": (
        format_rows(
            "sample," + ",".join([f"m:{n}" for n in range(12)] + [f"w{n}" for n in range(14)]),
            lambda i, a, b: f"s{i}" + ",0.5" * 12 + f",{a},{b}" * 7,
        ),
        7 * TOKENS,
    ),
    "attribute after terms": (
        format_rows("sample,otu1,otu2,otu3,otu4,otu5,dose", lambda i, a, b: f"s{i},{a},0,0,{b},0,{i % 3}"),
        TOKENS,
    ),
    "two partitions": (
        format_rows(
            "site,all,a,b,c,d", lambda i, a, b: f"s{i},{9 * (a + b)},{9 * a},{9 * b},{a + b},{8 * (a + b)}"
        ),
        9 * TOKENS,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_advice_works(write, case):
    text, token_count = CASES[case]
    path = write("t.csv", text)
    with pytest.raises(ValueError) as error:
        ph.read_corpus(path)
    name, value, flags = ADVICE.findall(str(error.value))[0]
    assert ph.read_corpus(path, **{name: ast.literal_eval(value)}).num_tokens == token_count
    parsed = FIT_COMMAND.make_context("fit", [str(path), *shlex.split(flags)]).params
    assert ReadingOptions(**{name: parsed[name]}).read(path).num_tokens == token_count


def test_every_option_that_a_message_names_exists():
    sources = "".join(path.read_text() for path in (Path(ph.__file__).parent / "data").rglob("*.py"))
    names = set(re.findall(r"""(?:option\(|find_columns\([^()]*, )['"](\w+)['"]""", sources))
    flags = {flag for parameter in FIT_COMMAND.params for flag in parameter.opts}
    assert {"decimal", "metadata_columns"} <= names <= set(inspect.signature(ph.read_corpus).parameters)
    assert {"--" + name.replace("_", "-") for name in names} <= flags

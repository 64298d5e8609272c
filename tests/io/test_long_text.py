"""pandas parses long stretches of a text table. The result is that of splitting every row."""

import csv

import numpy as np
import pandas as pd
import pytest

import conceptleak as cl
from conceptleak.io.formats import delimited
from tests.io.sample import IDS, LOGITS, N, frame, read, save_text

_random = np.random.default_rng(0)
TABLE = pd.concat([frame()] * 15, ignore_index=True).assign(
    mass_logit=_random.normal(size=15 * N) * 10.0 ** _random.integers(-9, 9, 15 * N),
    id=[f"{row:05d}" for row in range(15 * N)],
    note=np.tile(IDS, 15),
)
LINES = TABLE.to_csv(index=False).splitlines(keepends=True)


def outcome(path):
    try:
        data = read(path)
    except cl.InputError as error:
        return str(error)
    arrays = data.scores, data.concepts, data.labels, data.ids
    return [repr(values.tolist()) for values in arrays], data.source["summary"], data.notices


@pytest.fixture
def compare(monkeypatch):
    def compare(text):
        path, taken, parse = save_text(text), [], delimited.Stretch.parse
        expected = outcome(path)

        def counting(stretch, *arguments):
            columns = parse(stretch, *arguments)
            taken.append(stretch.n_rows)
            return columns

        with monkeypatch.context() as patch:
            patch.setattr(delimited.Stretch, "parse", counting)
            patch.setattr(delimited, "_STRETCH_CHARACTERS", 1)
            patch.setattr(delimited, "_STRETCH_ROWS", 100)
            patch.setattr(delimited, "_SHORTEST_STRETCH", 1)
            assert outcome(path) == expected
        return sum(taken)

    return compare


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "lineterminator": "\r\n"},
        {"quoting": csv.QUOTE_ALL},
        {"index": True},
    ],
)
def test_ordinary_files_go_to_pandas(compare, options):
    assert compare(TABLE.to_csv(**{"index": False} | options)) > len(TABLE) / 2


def test_blanks_words_and_lists_go_to_pandas_too(compare):
    table = TABLE.assign(note=str(LOGITS[0].tolist()), edema_true=TABLE.edema_true == 1)
    table["last"] = table["mass_true"] = ["1", "", "no"] * 200
    assert compare(table.to_csv(index=False)) > len(TABLE) / 2


@pytest.mark.parametrize(
    "line",
    [
        "\n",
        ",,,,,,,,\n",
        "# a note\n",
        LINES[0],
        "1,0,1,0,0.5,0.5\n",
        "1,0,1,0,0.5,0.5,0.5,x\n",
        "1,0,1,0,0.5,0.5,0.5,x,y,z\n",
        "1,0,1,0,0.5,0.5,0.5,x,y,,\n",
        '1,0,1,0,0.5,0.5,0.5,x,"two\nlines"\n',
        '1,0,1,0,0.5,0.5,0.5,x,"open\n',
        "1,0,1,0,0.5,failed,0.5,x,y\n",
        "1,0,1,0,0.5,,0.5,x,y\n",
        "1,0,1,0,nan,1_0,0.5,x,y\n",
        '1, 0 ,1,0,-inf,"0,5",5%,é,y\r',
        "1,0,1,0,0.5,0.5,99999999999999999999999,x,y\n",
        "Total,,,,9,9,9,,\n",
    ],
)
@pytest.mark.parametrize("at", [300, len(LINES)])
def test_an_odd_line_has_the_same_effect(compare, line, at):
    assert compare("".join([*LINES[:at], line, *LINES[at:]])) > 0


def test_a_file_that_is_cut_short(compare):
    for cut in (3, 12, 30):
        assert compare("".join(LINES)[:-cut]) > 0

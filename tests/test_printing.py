"""Printed tables fit the terminal, and say what they leave out."""

import numpy as np
import pytest

import postclust as pc


@pytest.mark.parametrize("count", [21, 30])
def test_a_short_table_is_printed_whole(count):
    table = pc.Table({"row": np.arange(count)})
    assert repr(table).split() == ["row", *map(str, range(count))]


def test_a_long_table_says_how_much_is_hidden():
    table = pc.Table({"row": np.arange(75)})
    assert len(repr(table).splitlines()) == 1 + 20 + 2
    for text in [repr(table), table._repr_html_()]:
        assert "75 rows, of which 55 are not shown" in text


@pytest.mark.parametrize("width", [60, 100])
def test_a_studys_summary_is_folded_to_the_terminal(width, monkeypatch):
    def replicate(rng, n):
        return {"pvalue": rng.random() ** 3, "null": rng.random() < 0.5, "detected": True}

    monkeypatch.setenv("COLUMNS", str(width))
    summary = pc.simulate.study(replicate, 300, grid={"n": [10, 20]}).summary()
    text = repr(summary)
    assert max(map(len, text.splitlines())) <= width
    for rate in ["rejection_rate", "type_i_error", "power", "conditional_power"]:
        assert rate in text.split()
        assert f"{summary[rate][1]:.4g} ± {summary[f'{rate}_stderr'][1]:.2g}" in text
    assert all(block.splitlines()[2].startswith("1 ") for block in text.split("\n\n"))


def test_a_long_note_is_printed_once_below():
    note = "a remark that is much too long to stand beside each of the rows"
    table = pc.Table({"p": np.arange(3), "note": np.array([note, "", note], object)})
    assert repr(table).splitlines() == ["p  note", "0   [1]", "1", "2   [1]", f"[1] {note}"]

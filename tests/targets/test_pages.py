"""The Python end of a page that lends its browser's GPU, with the page played by the test."""

import threading
from collections import defaultdict

import pytest

import loopscope as ls
from helpers import matmul
from loopscope.runtime.gpu import pages

OFFER = {"name": "A card", "is_software": False, "limits": defaultdict(lambda: 1 << 20)}
PRODUCT = ls.Schedule(matmul(4, 4, 4)).map_to_gpu()


@pytest.fixture
def lend(monkeypatch):
    monkeypatch.setattr(pages, "_pages", [])
    return lambda answer: pages.Page(lambda job, arrays: answer(job, arrays), OFFER)


def test_a_tab_that_is_closed_without_a_word_costs_one_measurement(lend, monkeypatch):
    monkeypatch.setattr(pages, "_SILENCE", 0.2)
    older = lend(lambda job, _: older.receive({"job": job["job"], "done": True, "failure": "heard"}, []))
    lend(lambda *_: None)
    assert ls.target("browser").device == "A card, WebGPU in the browser"
    for message in ("tab may be closed", "heard"):
        with pytest.raises(ls.BuildError, match=message):
            PRODUCT.measure("browser")
    assert PRODUCT.measure(repeats=1).correct


def test_a_view_that_closes_ends_the_waiting(lend):
    page = lend(lambda *_: page.close())
    with pytest.raises(ls.BuildError, match="was closed"):
        PRODUCT.measure("browser")


def test_waiting_for_a_page_can_be_cancelled(lend):
    cancel = threading.Event()
    lend(lambda *_: cancel.set())
    assert PRODUCT.measure("browser", cancel=cancel).status == "cancelled"
    assert PRODUCT.measure(repeats=1).correct


def test_what_a_page_sends_back_is_checked_and_inputs_travel_once(lend):
    sent = []

    def answer(job, arrays):
        sent.extend(arrays)
        page.receive({"job": job["job"], "done": True, "seconds": 0.01}, [bytes(32), bytes(32)])

    page = lend(answer)
    assert [PRODUCT.measure("browser", repeats=1).status for _ in range(2)] == ["wrong"] * 2
    assert len(sent) == 2

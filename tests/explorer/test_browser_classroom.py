"""A student's way from an exercise to a grade."""

import json

from playwright.sync_api import expect

from loopscope_explorer import command


def test_a_hand_in_is_downloaded_reopened_and_graded(user, tmp_path):
    user.opens("explore(__import__('loopscope_explorer').course.exercise('along-rows'))")
    user.picks("S", "k")
    user.takes("move", "↑ above j")
    panel = user.root.locator(".ls-exercise")
    expect(panel).to_contain_text("✓ Solved")
    with user.page.expect_download() as download:
        panel.get_by_role("button", name="Hand in").click()
    assert download.value.suggested_filename == "along-the-rows.json"
    download.value.save_as(hand_in := tmp_path / "along-the-rows.json")
    user.looks("hand-in")

    user.opens_instead(f"explore({str(hand_in)!r})")
    expect(user.root.locator(".ls-exercise")).to_contain_text("✓ Solved")
    assert command.main(["grade", "along-rows", str(tmp_path), "--gradescope", str(tmp_path / "results.json")]) == 0
    assert [each["score"] for each in json.loads((tmp_path / "results.json").read_text())["tests"]] == [1]

    user.root.get_by_role("button", name="Export").click()
    with user.page.expect_download() as download:
        user.root.get_by_role("menuitem", name="Python").click()
    download.value.save_as(hand_in)
    (tmp_path / "results.json").unlink()
    command.main(["grade", "along-rows", str(tmp_path), "--out", str(tmp_path / "grades.csv")])
    report = (tmp_path / "grades.csv").read_text(encoding="utf-8")
    assert "Python" in report and "damaged" not in report

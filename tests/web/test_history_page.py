"""Previewing, loading, undoing and redoing a file in a browser."""

from playwright.sync_api import expect

from tests.web.test_ledger import list_field, load, make_csv


def test_a_wrong_file_is_previewed_undone_and_redone(sign_in, planner):
    load(planner, make_csv("census,staffed beds", "9,14", "11,14"), "ICU")
    content = make_csv("site,census,staffed beds", "ICU,40,53", "ICU,44,53")
    page = sign_in("planner")
    page.goto("/admin/upload")
    file = {"name": "wrong.csv", "mimeType": "text/csv", "buffer": content}
    page.set_input_files("input[type=file]", file)
    expect(page.get_by_role("row").filter(has_text="Counts changed")).to_contain_text("44")
    page.get_by_role("button", name="Load the file").click()
    expect(page.get_by_text("wrong.csv: Values")).to_be_visible()
    for verb, beds in (("Undo", 14), ("Redo", 53)):
        page.goto("/history")
        page.get_by_role("row").filter(has_text="wrong.csv").get_by_role("link").click()
        expect(page.get_by_role("row").filter(has_text="Staffed beds")).to_contain_text(str(beds))
        page.get_by_role("button", name=f"{verb} it").click()
        expect(page.get_by_text(f"{verb}ne.")).to_be_visible()
        assert list_field(planner, "capacity", "staffed_beds") == [beds]

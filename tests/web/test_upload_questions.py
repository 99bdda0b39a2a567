from playwright.sync_api import expect

from app.services.accounts.one_time_links import create_startup_link


def test_question_about_a_unit_is_answered_on_the_page(
    page, live_url, settings, database, tmp_path
):
    path = tmp_path / "wards.csv"
    path.write_text("Date,Ward 1,Ward 2,Ward 3,Yhteensä\n2025-03-03,21,25,19,65\n", "utf-8")
    page.goto(create_startup_link(settings, database, live_url))
    page.get_by_label("Name").fill("Ana")
    page.get_by_label("Password", exact=True).fill("correct horse battery")
    page.get_by_label("Password again").fill("correct horse battery")
    page.get_by_role("button", name="Create admin").click()
    page.get_by_label("Hospital or system").fill("North")
    page.get_by_label("CSV or Excel file").set_input_files(path)
    page.get_by_label("does not say what its numbers count").select_option("census")
    page.get_by_label("equals the sum of other units").select_option("ignore")
    series = page.get_by_role("region", name="Series in the file")
    expect(series).to_contain_text("North / Ward 3")
    expect(series).not_to_contain_text("Yhteensä")

from playwright.sync_api import expect


def test_a_viewer_is_told_what_is_withheld(site, visit):
    site.bench.plan("steps: [{name: a, shell: 'echo Love$((1))lace; false'}]", "quoting")
    session = site.bench.project.run("quoting").step("a").session_id
    expect(visit(f"/sessions/{session}").get_by_role("region", name="Output")).to_contain_text("Love1lace")
    page = visit(f"/sessions/{session}", "viewer")
    expect(page.get_by_text("The output is withheld")).to_be_visible()
    expect(page.get_by_label("Error", exact=True)).to_contain_text("withheld, as it may quote data")
    assert "Love1lace" not in page.content()

"""Finding things on the console's pages as a user would."""


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def status(page):
    """Of the run or session that the page is about."""
    return page.locator(".page-head .status")


def row(page, step):
    return page.get_by_role("row").filter(has=page.get_by_role("rowheader").get_by_text(step, exact=True))


def step_names(page):
    """Of the rows that are drawn."""
    return page.get_by_role("treegrid").get_by_role("rowheader")


def sign_in(page, user, password):
    page.get_by_label("User").fill(user)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")

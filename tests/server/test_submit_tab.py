"""What the Submit tab tells someone who has never used segboard."""

PAGE = "/challenges/hearts/phases/main/submit"


def test_it_says_how_to_get_the_command(site, configure):
    site.phase()
    person = site.person("user-a")
    assert "<code>pip install .</code>" in person.browser.get(PAGE).text
    configure(install_source="git+https://example.org/segboard")
    assert "pip install git+https://example.org/segboard<" in person.browser.get(PAGE).text

PASSWORD = "correct horse "


def refusal(answer):
    """An error's status, and the code of its first problem."""
    return answer.status_code, answer.json()["problems"][0]["code"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def sign_in(site, name, password=PASSWORD):
    return site.api.post("/sign-in", json={"name": name, "password": password})


def sign_up(site, name, address=None, **options):
    account = {"name": name, "email": address or f"{name}@example.org", "password": PASSWORD}
    return site.api.post("/sign-up", json=account, **options)

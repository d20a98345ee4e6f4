"""A browser without scripts: it keeps a cookie, and reads forms and tables from a page."""

import html
import http.client
import re
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from benchmarks.testbed import wait_until


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


@dataclass
class Page:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def markup(self):
        return self.body.decode()

    @property
    def text(self):
        return text_of(self.markup)

    @property
    def alert(self):
        return text_of(re.search(r'role="alert">(.*?)</p>', self.markup, re.DOTALL)[1])

    @property
    def records(self):
        """Each as its partition, offset, key and value."""
        found = re.findall(r"<summary>(.*?)</summary>", self.markup, re.DOTALL)
        cells = [
            re.findall(r"^    <(?:span|code)[^>]*>(.*?)</(?:span|code)>$(?=\n    <|\n  \Z)", e, re.S | re.M)
            for e in found
        ]
        return [
            (int(partition), int(offset), text_of(key), text_of(value)) for partition, offset, _, key, value in cells
        ]

    @property
    def values(self):
        return [value for *_, value in self.records]

    def rows(self, table="table"):
        part = self.markup.partition(f'id="{table}"')[2].partition("</section>")[0].partition("<tbody>")[2]
        return [
            list(map(text_of, re.findall(r"<td[^>]*>(.*?)</td>", row, re.DOTALL))) for row in part.split("</tr>")[:-1]
        ]

    def field(self, name):
        return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', self.markup)[1])

    def link(self, text):
        found = re.search(rf'href="([^"]*)">{text}</a>', self.markup)
        return found and html.unescape(found[1])


class Visitor:
    def __init__(self, url, tls=None):
        self.cookie = ""
        self.form_page = "/topics"
        """One with a form. After a login, every page has that for logging out."""
        self._address = urlsplit(url).netloc
        self._tls = tls

    def send(self, method, path, body=None, headers=None):
        if self._tls is None:
            connection = http.client.HTTPConnection(self._address, timeout=60)
        else:
            connection = http.client.HTTPSConnection(self._address, timeout=60, context=self._tls)
        try:
            connection.request(method, path, body, {"Cookie": self.cookie} | (headers or {}))
            response = connection.getresponse()
            self.cookie = (response.getheader("Set-Cookie") or self.cookie).partition(";")[0]
            return Page(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, headers=None, **query):
        return self.send("GET", f"{path}?{urlencode(query)}" if query else path, headers=headers)

    def post(self, path, headers=None, **fields):
        """With the token that any of the console's forms has, unless one is given."""
        if "form_token" not in fields:
            fields["form_token"] = self.form_token()
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return self.send("POST", path, urlencode(fields), form | (headers or {}))

    def form_token(self):
        for path in self.form_page, "/login":
            if 'name="form_token"' in (page := self.get(path)).markup:
                return page.field("form_token")
        raise AssertionError("No page has a form.")

    def history(self, **query):
        wait_until(lambda: "still reading the history" not in self.get("/history").text, "the console to read it")
        return self.get("/history", **query).rows()

    def confirm(self, proposal):
        assert proposal.status == 200, proposal.text
        return self.post("/confirm", change=proposal.field("change"), form_token=proposal.field("form_token"))

    def log_in(self, **proof):
        answer = self.post("/login", **proof)
        assert answer.status == 303, answer.text
        return self

import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

from examples import run_exported
from memhead import Model
from memhead.encoders import Encoder
from memhead.encoders.markup import RULES, shown_text

STYLE = "<style>" + "td > a.tax { color: #fff; }\n" * 80 + "</style>"
MAIL = (
    f'<!DOCTYPE html><html lang="en"><head><meta charset="koi8-r"><title>tax</title>{STYLE}</head>'
    '<body><div style="Display : NONE">income</div><p>lost&nbsp;card</p></body></html>'
)
SHOWN = {
    MAIL: "lost card",
    f"{STYLE}lost card": "lost card",
    f"Re: <jo@example.com> List<String>\n{MAIL}\na <b and c > d": (
        "Re: <jo@example.com> List<String>\n\nlost card\n\na <b and c > d"
    ),
    f"{MAIL}\n{MAIL}": "lost card\n\nlost card",
    "<script>if (a<b) tax('</p>')</script>Où<!-- <b>tax</b> --> est": "Où est",
    "one<br>two<BR />three": "one\ntwo\nthree",
    "<p>one<p>two": "one\n\ntwo",
    "<b>H</b>ello <span class=x>wor</span><span>ld</span>": "Hello world",
    'see <a href="https://example.com/?a=1&b=2">this</a>': "see this",
    '<img src="logo.png" alt="tax">card': "card",
    "<table><tr><td nowrap>lost</td><td>card</td></tr></table>": "lost card",
    "<p hidden>a</p><span hidden>b</span><i style='visibility:\nhidden'>c</i>d": "d",
    "<template><p>tax</p></template><p>card</p>": "card",
    "<?xml version='1.0' encoding='latin-1'?><html><o:p>é</o:p><![if mso]>!<![endif]></html>": "é!",
    "<html><head><title>tax</title><section>card</section>": "card",
    "<html><head><style>p { color: red }": "",
    "<div>" * 3000 + "deep": "deep",
    "<p " + " ".join(f"a{n}=1" for n in range(200_000)) + ">crowded</p>": "crowded",
    "<img src=a hidden>one<p hidden>tax<p>two\x0b\x01": "one\n\ntwo \x01",
    "<html><head><noscript>tax</noscript></head><iframe>tax</iframe>card": "card",
    "I can&#39;t pay Tom &amp; Ren&eacute; &lt;b&gt;": "I can't pay Tom & René <b>",
    "<p>1 < 2 and 3 > 2 <3</p>": "1 < 2 and 3 > 2 <3",
}
PLAIN = [
    "a <b and c > d",
    "From: John <john@example.com>\n\n  see <https://example.com/a>",
    "List<String> and Map<A, B> and Vec<u8> and Option<Table>",
    "#include <time.h>\n#include <map>",
    "if (i<a && b>c) x = y <p ? 1 : 2;",
    "How do I centre a <div>, and why is my <style> tag ignored?",
    "AT&T; R&D; https://example.com/?a=1&copy=2",
    "<order><title>Dune</title></order>",
    "Dear <name>, I <3 you ->",
]


@pytest.mark.parametrize(
    ("text", "shown"), [*SHOWN.items(), *zip(PLAIN, PLAIN, strict=True)], ids=lambda it: it[:20]
)
def test_html_is_what_it_shows_and_plain_text_stays(text, shown):
    assert shown_text(text) == (shown, False)
    assert run_exported.shown_text(text, RULES) == shown


def test_tags_past_the_limit_are_cut():
    most = RULES["most_tags"]
    assert shown_text("<br>" * most + "card") == ("card", False)
    assert shown_text("<br>" * most + "card<br>tax") == ("card", True)


def test_a_mail_is_encoded_as_its_subject_and_sentence(text_encoder):
    model = Model(encoder=text_encoder, columns={"subject": "text", "body": "text"})
    rows = [{"subject": "hello", "body": body, "label": "a"} for body in (MAIL, "lost card")]
    model.learn(rows)
    assert_allclose(*model.embed(rows), atol=1e-6)


def test_a_mail_that_shows_nothing_is_unreadable(text_encoder):
    texts = [MAIL, '<img src="offer.png">', ""]
    assert Encoder.create("text", text_encoder, {}).encode(texts).unreadable == [1]


def test_a_function_gets_the_raw_text():
    model = Model(encoder=lambda texts: [[len(text)] for text in texts])
    assert model.embed([MAIL]).tolist() == [[len(MAIL)]]


def test_plain_text_does_not_import_the_parser():
    script = (
        "import sys; from memhead.encoders.markup import shown_text;"
        "shown_text('a <b and c > d'); print('lxml' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"

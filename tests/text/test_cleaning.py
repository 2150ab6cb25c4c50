import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ilk.text.cleaning import clean

ASK = "Why was my card declined?"
OLD = "Your parcel has left our warehouse."
HEADERS = "From: Shop <help@example.com>\nSent: 3 May 2024 10:12\nTo: Ana Reis\nSubject: Your order"
NOTICE = (
    "This e-mail and any attachments are confidential and intended solely for the addressee."
    " If you have received it in error, please notify the sender and delete it."
)

REPLIES = [
    f"On Monday, Shop Support wrote:\n> {OLD}\n> Thank you.",
    f"On Fri, 3 May 2024 at 10:12, Shop <help@example.com> wrote:\n\n> {OLD}\n>\n>> Where is it?",
    f"On Fri, May 3, 2024 at 10:12 AM Shop Support <\nhelp@example.com> wrote:\n\n> {OLD}",
    f"On Fri, May 3, 2024 at 10:12 AM Shop Support <help@example.com>\nwrote:\n> {OLD}",
    f"On 3 May 2024, at 10:12, Shop <help@example.com> wrote:\n\n{OLD}",
    f"On Tuesday, Shop Support wrote:\n{OLD}",
    f"> On 3 May 2024, at 10:12, Shop <help@example.com> wrote:\n>\n> {OLD}",
    f"Shop Support <help@example.com> writes:\n\n> {OLD}",
    f"On Mon, the shop said:\n> {OLD}",
    f"In a message dated 3/5/2024 10:12, help@example.com writes:\n{OLD}",
    f"From: Shop <help@example.com>\nDate: Friday\nTo: Ana\n\n{OLD}",
    f"Shop Support wrote:\n> {OLD}",
    f"2024-05-03 10:12 GMT+02:00 Shop <help@example.com>:\n> {OLD}",
    f"---- On Fri, 03 May 2024 10:12:00 +0200 Shop <help@example.com> wrote ----\n{OLD}",
    f"Am 03.05.2024 um 10:12 schrieb Shop <help@example.com>:\n> {OLD}",
    f"Le ven. 3 mai 2024 à 10:12, Shop <help@example.com> a écrit :\n> {OLD}",
    f"El vie, 3 may 2024 a las 10:12, Shop (<help@example.com>) escribió:\n> {OLD}",
    f"Il giorno 3 mag 2024, alle ore 10:12, Shop ha scritto:\n> {OLD}",
    f"Op vr 3 mei 2024 om 10:12 schreef Shop <help@example.com>:\n> {OLD}",
    f"Em sex., 3 de mai. de 2024 às 10:12, Shop escreveu:\n> {OLD}",
    f"W dniu 3.05.2024 o 10:12, Shop pisze:\n> {OLD}",
    f"Den 3 maj 2024 kl. 10:12 skrev Shop <help@example.com>:\n> {OLD}",
    f"-----Original Message-----\n{HEADERS}\n\n{OLD}",
    f"----- Original message -----\n{OLD}",
    f"-----Ursprüngliche Nachricht-----\nVon: Shop\nGesendet: Freitag\nAn: Ana\n\n{OLD}",
    f"________________________________\n{HEADERS}\n\n{OLD}",
    f"{HEADERS}\n\n{OLD}",
    f"*From:* Shop\n*Sent:* Friday\n*To:* Ana\n*Subject:* Your order\n\n{OLD}",
    f"De : Shop <help@example.com>\nEnvoyé : vendredi 3 mai\nÀ : Ana\nObjet : Commande\n\n{OLD}",
    f"##- Please type your reply above this line -##\n\n{OLD}",
    f"-- Reply above this line to add a comment --\n{OLD}",
    f"> Dear Ana,\n> {OLD}\n> Kind regards,\n> Shop Support",
]
SIGNATURES = [
    "-- \nAna Reis\nBuyer, Example Ltd",
    "--\nAna Reis | +44 20 7946 0000",
    "-- \nAna Reis\nLeeds, England",
    "Kind regards,\nA. Reis\nOffice Manager, Example Ltd\nTel 555 0100 | www.example.com",
    "Thanks,\nAna",
    "Best,\n\nAna Reis\n\nHead of Payments and Cards\nM: 555 0100\nana@example.com",
    "Many thanks in advance!\nDr. Ana de Reis (she/her)\n12 Mill Road, Leeds LS1 4AB",
    "Thanks & Regards\nAna Reis\nSenior account manager\nExample Ltd\nBanking made simple.",
    "Cheers, Ana",
    "With thanks,\nAna Reis\nIT Support\nT: 555 0100",
    "Mit freundlichen Grüßen\nAna Reis\nExample GmbH",
    "Cordialement,\nAna Reis",
    "Ana Reis\nBuyer | Example Ltd\nPhone: +1 (555) 010-0100\nana@example.com",
    "Sent from my iPhone",
    "Sent from my Samsung Galaxy smartphone.",
    "Sent from my phone, please excuse any typos",
    "Sent from Mail for Windows 10",
    "Get Outlook for Android<https://example.com/outlook>",
    "Von meinem iPhone gesendet",
    "Envoyé de mon iPad",
]
NOTICES = [
    NOTICE,
    "Example Ltd accepts no liability for any virus that this email may carry.",
    "Example Bank plc. Registered in England No. 12345.",
    "Opinions in this email are personal, and no binding contract is concluded by it.",
    "We take your privacy seriously. Our policy says how we use your data.",
    "Calls and emails may be monitored for training purposes.",
    "This is an automated message. Please do not reply to it.",
    "LEGAL DISCLAIMER\nNothing in this message is financial advice.",
    "Confidential: for the addressee only. Not the intended recipient? Then let us know.",
    "© 2024 Example Inc. All rights reserved.",
    "CONFIDENTIALITY NOTICE: The contents of this transmission may be legally privileged. Any"
    " unauthorized review, use or distribution is prohibited.",
    "This message is private and meant only for the person named. If it reached you by mistake,"
    " tell us. We handle your data as our privacy policy describes.",
    "The information in this email is for the named recipient only.",
    "If you are not the intended recipient, you must not copy it.",
    "Disclaimer: views expressed here are the author's own, and not those of Example Ltd.",
    "Example Ltd is registered in England and Wales, no. 0123456. Registered office: 1 Mill Road.",
    "Example Bank is authorised and regulated by the Financial Conduct Authority.",
    "This email has been checked for viruses by Example antivirus software.",
    "Please consider the environment before printing this email.",
    "You are receiving this email because you have an account. To unsubscribe, click here.",
    "To unsubscribe from these messages, visit https://example.com/leave",
    "Diese E-Mail enthält vertrauliche Informationen. Wenn Sie nicht der richtige Adressat sind,"
    " informieren Sie bitte den Absender.",
    "Ce message et ses pièces jointes sont confidentiels et destinés à leurs seuls destinataires.",
    "Este mensaje es confidencial y se dirige exclusivamente a su destinatario.",
]
BANNERS = [
    "CAUTION: This email originated from outside of the organization. Do not click links or open"
    " attachments unless you recognize the sender and know the content is safe.",
    "[EXTERNAL]",
    "WARNING: This message came from an external source. Be careful with links.",
    "*** EXTERNAL EMAIL: Use caution with links and attachments. ***",
    "You don't often get email from ana@example.com. Learn why this is important",
    NOTICE,
]
PAGES = [
    f"<html><head><title>Hi</title><style>p{{margin:0}}</style></head><body><p>{ASK}</p></body>",
    f"<!DOCTYPE html><script>if (a<b) go('<p>')</script><div>{ASK}</div>",
    "<p>Why&nbsp;was my <b>card</b>\n   declined&#63;</p>",
    "Why was my <strong>card</strong> declined?<br>",
    "Why was&nbsp;my card declined&#x3f;",
    f"<span style='color:red'>{ASK}</span>",
    f"<P CLASS=MsoNormal>{ASK}<o:p></o:p></P><!--[if mso]><xml>Normal</xml><![endif]-->",
    f'<div style="display: none">Spring sale</div><table><tr><td>{ASK}</td></tr></table>',
    f'<span class="preheader">Spring sale</span><p title="a > b">{ASK}</p>',
    f'<div>{ASK}</div><div class="gmail_quote"><div class="gmail_attr">On Fri, Shop wrote:</div>'
    f'<blockquote class="gmail_quote"><div>{OLD}</div></blockquote></div>',
    f'<div>{ASK}</div>-- <br><div class="gmail_signature">ana, who buys things</div>',
    f'<div class="moz-cite-prefix">On 3/5/24, Shop wrote:</div>'
    f'<blockquote type="cite">{OLD}</blockquote>{ASK}',
    f'<p>{ASK}</p><hr><div id="divRplyFwdMsg"><b>From:</b> Shop</div><div>{OLD}</div>',
    f'<div>{ASK}</div><div class="ydp1 yahoo_quoted"><div>{OLD}</div></div>',
    f"<p>{ASK}</p><p>On Monday, Shop wrote:</p><blockquote>{OLD}</blockquote>",
    f"<p>{ASK}</p><p>Regards,<br>Ana Reis</p><p><small>{NOTICE}</small></p>",
    f"<p>{ASK}</p><p>{HEADERS.replace('<', '&lt;').replace(chr(10), '<br>')}</p><p>{OLD}</p>",
    f"&lt;p&gt;{ASK}&lt;/p&gt;",
    f"<!-- Describe the bug.\n\nBe brief. -->\n{ASK}",
    f"{'<div>' * 5000}{ASK}",
]
UNTOUCHED = [
    "",
    " \n",
    "  spaces\r\n\r\n\r\nand a\0NUL  ",
    "Thanks",
    "Thanks,\nAna",
    "Sent from my iPhone",
    NOTICE,
    f"> {OLD}",
    "<br>",
    "<!-- nothing else -->",
    "this is confidential, please delete my account",
    "Hello. This email is confidential, please delete my account.",
    "Hi. I received this email in error and I am not the intended recipient.",
    "Hi. How do I unsubscribe from these emails?",
    "Hello,\nplease unsubscribe me from this mailing list.",
    "Hello. Is your bank authorised and regulated by the FCA?",
    "Please check. This email is phishing, with malicious links from an external sender.",
    "Hello. This message was not delivered to the recipient and the sender got no bounce.",
    "Urgent. This email had confidential attachments and went to the wrong recipient.",
    "We process personal data. Please send a data processing agreement.",
    "It stopped.\nThe app said:\n> Your card was declined",
    "Closing down. Please erase the personal data in this email, as privacy law demands.",
    "One more thing.\n\nSend us the privacy policy and the terms and conditions by email.",
    "The transfer failed. The intended recipient never got the money.",
    "I paid twice. The money was sent from my account",
    "It never arrived.\nSent from my savings account on Monday",
    "I reset my PIN.\nThanks,\nbut my card still fails",
    "I reset my PIN.\nThanks\nCard still fails",
    "Which plan is the\nbest\nFor Students",
    "Steps\n--\nOpen the app and press the button twice.",
    "Please change my address to:\n\nAna Reis\n12 Mill Road\nTel 555 0100",
    "Book me a flight\nFrom: Leeds\nTo: Porto\nDate: 3 May",
    "On Monday I wrote: where is my refund?",
    "It is late. On Monday your colleague wrote: it is on its way. It is still not here.",
    "The compiler wrote:\n> error: no such file",
    "The build fails:\n\n> error CS1002: ; expected\n> 1 error\n\nWhy?",
    "Add Span<T> and List<string> overloads when a > b and b < c",
    "Support Map<A, B> and Foo<P>",
    "The <div> is not rendered inside <table>",
    "Crash\n>>> x = 1\n>>> x\n1",
    "Crash\n$ npm test\n> app@1.0 test\n> jest",
    "Bad patch\n--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-- old\n+ new",
    "Warning for `<div>a&nbsp;b</div>` and `<!-- c -->`",
    'No render\n```jsx\n<div className="a"><p>Hi</p></div>\n<!-- c -->\n```',
    "No render\nreturn (\n  <div onClick={go}>\n    <Item />\n  </div>\n);",
    f"Parser fails on\n```\nOn Monday, Shop wrote:\n> {OLD}\n-- \nAna\n```",
    '<Project><Target Name="Build" /></Project> fails',
    "See https://example.com/?a=1&copy=2&reg=3 at AT&T",
]
CHANGED = [
    ("Hm.\nRegards,\nAna\n\nReport stolen card", "Hm.\n\nReport stolen card"),
    ("what can you help with Kind regards, Ana Reis", "what can you help with"),
    (f"Thanks for the help\n\nOn Monday, Shop wrote:\n> {OLD}", "Thanks for the help"),
    (f"{ASK}\n\nAna Reis\nHead of Finance\nExample Ltd", ASK),
    (f"{ASK}\n\nYesterday, your team wrote:\n> {OLD}", ASK),
    ("Hm.\nRegards,\nAna\nOne payment shows up twice.", "Hm.\nOne payment shows up twice."),
    ("any fees Your personal data is processed in line with the GDPR.", "any fees"),
    ("CAUTION: External email\nany fees", "any fees"),
    (f'<div class="gmail_signature">{ASK}</div>', ASK),
    (f"{ASK}\n\nthanks,\nana", ASK),
    (f"On Monday, Shop wrote:\n> {OLD}\n\n{ASK}", ASK),
    ("On Monday, Shop wrote:\n> Which card?\nThe red.\n> When?\nToday.", "The red.\nToday."),
    (f"{ASK}\n\nThanks,\nAna\n\nP.S. Cancel my order.", f"{ASK}\n\nP.S. Cancel my order."),
    (f"{ASK}\n-- \nAna\nPS: cancel it", f"{ASK}\nPS: cancel it"),
    (f"{ASK}\nThanks,\nAna\n\nAlso my PIN is blocked", f"{ASK}\n\nAlso my PIN is blocked"),
    (f"{ASK}\n\n{NOTICE}\n\nAlso cancel the order.", f"{ASK}\n\nAlso cancel the order."),
    (f"{NOTICE} {ASK}", ASK),
    (f"card declined {NOTICE}", "card declined"),
    (f"card declined\n{NOTICE}", "card declined"),
    (f"FYI\n\n---------- Forwarded message ---------\n{HEADERS}\n\n{ASK}", f"FYI\n\n{ASK}"),
    (f"Can you take this?\n\nBegin forwarded message:\n\n{ASK}", f"Can you take this?\n\n{ASK}"),
    (f"See below.\n\n{HEADERS}\n\n{ASK}\n\nThanks,\nAna", f"See below.\n\n{ASK}"),
    (f"Any update?\n\nOn Monday, Ana wrote:\n> {ASK}", f"Any update?\n\n{ASK}"),
    (f"Regards,\nBo Lind\n\n{HEADERS}\n\n{ASK}\n\n{HEADERS}\n\n{OLD}", ASK),
    (f"Sent from my iPhone\n\nOn Monday, Ana wrote:\n> {ASK}", ASK),
    (f"{HEADERS}\n\n{ASK}", f"Your order\n\n{ASK}"),
    (f'<p>FYI</p><blockquote type="cite">{ASK}</blockquote>', f"FYI\n\n{ASK}"),
    ("<ul><li>One</li><li>Two</li></ul>", "One\nTwo"),
    ("<p>Use List<T> if a &lt; b</p>", "Use List<T> if a < b"),
    ("<p>Fails:</p><pre>&lt;div&gt;\nx&lt;/div&gt;</pre>", "Fails:\n\n```\n<div>\nx</div>\n```"),
    ("Crash <!-- Why? -->\n```\n<b>x</b>\n```", "Crash\n```\n<b>x</b>\n```"),
    ("Crash\n<details><summary>Log</summary>\n\na\nb\n</details>", "Crash\n\nLog\n\na\nb"),
]
FOOTERS = REPLIES + SIGNATURES + NOTICES


@pytest.mark.parametrize("footer", FOOTERS)
@pytest.mark.parametrize("gap", ["\n\n", "\n"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_what_follows_the_request_goes(footer, gap, line_end):
    assert clean(f"{ASK}{gap}{footer}".replace("\n", line_end)) == ASK


@pytest.mark.parametrize("footer", [footer for footer in FOOTERS if footer[0] != ">"])
def test_it_also_goes_from_a_mail_flattened_to_one_line(footer):
    assert clean(" ".join(f"{ASK} {footer}".split())) == ASK


@pytest.mark.parametrize("banner", BANNERS)
@pytest.mark.parametrize("gap", ["\n\n", "\n", " "])
def test_a_banner_goes(banner, gap):
    assert clean(f"{banner}{gap}{ASK}") == ASK


@pytest.mark.parametrize("signature", SIGNATURES)
def test_wrappings_go_together(signature):
    assert clean("\n\n".join([BANNERS[0], ASK, signature, NOTICE, REPLIES[1]])) == ASK


@pytest.mark.parametrize("page", PAGES, ids=range(len(PAGES)))
def test_html_gives_the_text_that_its_writer_typed(page):
    assert clean(page) == ASK


@pytest.mark.parametrize("text", UNTOUCHED)
def test_a_text_with_nothing_to_lose_is_returned_itself(text):
    assert clean(text) is text


@pytest.mark.parametrize(("text", "expected"), CHANGED)
def test_content_among_wrappings_stays(text, expected):
    assert clean(text) == expected
    assert clean(expected) == expected


@pytest.mark.parametrize(
    "unit",
    [
        *["<", "<div>", "<a b='", "<!--", "<p><style>", "<blockquote>x", "&amp;", "`", "```\n"],
        *[" ", "\n", "-", "_", "> ", ">\n", "On 1 May ", "wrote: ", "From: a ", "Thanks,\n"],
        *["-- \n", "Regards, A ", "Sent from my ", "this email is confidential ", "a@", "1 "],
        f"On Monday, Shop wrote:\n{HEADERS}\n",
    ],
)
def test_repetition_takes_linear_time(unit):
    def seconds(n_characters):
        text = f"<br>{ASK} Regards,\n{unit * (n_characters // len(unit))}{NOTICE}"
        start = time.process_time()
        clean(text)
        return time.process_time() - start

    # Eight times the text would take 64 times as long if the cost were quadratic.
    assert seconds(40_000) < 24 * seconds(5_000) + 0.1


pieces = st.sampled_from([ASK, "\n", "\n\n", " ", "`", *FOOTERS, *BANNERS, *PAGES[:-1], *UNTOUCHED])


@settings(max_examples=300, derandomize=True)
@given(st.lists(pieces | st.text(max_size=8), max_size=6).map("".join))
def test_no_text_is_cleaned_to_nothing(text):
    assert bool(clean(text).strip()) == bool(text.strip())

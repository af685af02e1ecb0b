"""What column names and a few values mean, in the main European languages."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache


def _words(whole: str, stems: str = "") -> re.Pattern[str]:
    """Match any of `whole` as a word, or any of `stems` inside one, as in Kontonummer. An underscore is a space."""
    choices = [rf"\b(?:{'|'.join(whole.split())})\b", *stems.split()]
    return re.compile("|".join(choices).replace("_", " "))


ACCOUNT = _words(
    r"acc acct\w* accno compte conto conta ucet uctu cc pan iban wallet tili card(?:no|nr|num\w*|id)? carte carta",
    "account konto cuenta rekening rachun karte tarjeta cartao kaart",
)
CUSTOMER = _words(
    r"cust(?:no|id|num)? user(?:id)? member(?:id)? holder owner payer sender orig klant\w* borrower",
    "customer client kunde klient cardholder",
)
PARTY = _words(
    "to dest destination shop store tiers recipient receiver creditor saaja nadawca",
    "merch payee counter_?part partner beneficia vendor supplier terminal empfae?nger begue?nstig auftraggeber "
    "zahlungspflicht zahlungsbeteilig gegenkonto hae?ndler commercant comercio esercente contrepartie controparte "
    "contraparte tegenrekening tegenpartij odbiorc kontrahent protiuc protistran mottagare modtager mottaker",
)
FREE_TEXT = _words(
    "memo text tekst details? notes? comments? reason ref desc opis popis tytul motif name naam nom nombre nome navn "
    "namn address rubrik viesti selite detalle historico zprava poznamka omschr",
    "descri narrati reference referenz particulars verwendungszweck beschreibung libelle concepto causale omschrijving "
    "mededeling beskriv remittance forklaring kozlemeny intitule communication",
)
RECORD = _words(
    "tx txn trx trans row record ssn bic swift blz bsb phone mobile passport",
    "transa policy invoice order contract loan claim device session cheque check sort_?code routing mandat referen",
)
KEY = re.compile(r"\b(?:id|uuid|guid|key|identifier|identifiant|iban|bic|blz|bsb|ssn|pan)\b|sort ?code|^unnamed\b")
JOINED_KEY = re.compile(r"\wid$")
NUMBER = re.compile(r"(?:\b(?:no|nr|nbr|ref)|num|number|nummer|numero)$|^(?:(?:no|nr|n) d[ei]|numero|numer|cislo) ")
CODE = _words("mcc sic naics plz cap psc cp kod", r"zip postal postcode postleitzahl code\b codigo codice")
QUANTITY = _words(
    "count cnt total sum avg mean min max age days? weeks? months? years? hours? step qty of per size bytes len",
    "weight wgt second elapsed duration quantity score population length tenure anzahl volume",
)
RATE = _words("rate ratio pct idx index kurs taux tasa score weight height lat lon long", "percent latitude longitude")
MONEY = _words(
    "amt bal fees? cost gain loss rent paid prix preis precio",
    "price salary income limit payment revenue charge premium deductible gebuhr spend",
)
AMOUNT = _words(
    "amt value sum valor umsatz summa suma somme belop maara objem iznos tutar quantia",
    "amount betrag montant importe importo bedrag kwota castka ciastka belopp belob montante osszeg",
)
BALANCE = _words("bal stan sold bakiye", "balance saldo solde kontostand zustatek zostatok egyenleg")
DEBIT = _words(
    "dr soll af out cargos? debe uscite dare wydatki vydaj ut ud uttag haevet otot spent retraits? depenses? saidas? "
    "gastos pagos sorties? charges",
    "debit debet withdraw outflow ausgang ausgabe belastung addebit obciazen terheles afschrijving",
)
CREDIT = _words(
    "cr haben bij in abonos? haber entrate avere wplywy prijem inn ind indsat panot received depots? recettes? "
    "entradas? ingresos? entrees? lodgements?",
    "credit kredit deposit inflow eingang einnahme gutschrift uznan insattning innskudd jovairas bijschrijving",
)
SECONDARY = _words(
    "value valeur valor posted old prev previous before opening due end last local fx fee tax vat limit waluty",
    "origin oorspr ursprung foreign wertstellung valuta rentedat arvopaiva settle expir available fremd "
    "zahlungspflicht",
)
DATE = _words(
    "dt ts day tag dia jour data when dag pvm buchung tarih",
    r"date datum dato\b fecha time zeit tag\b dag\b paiva\b wertstellung created booked posted",
)
DAY = _words("date dob fecha dato", "datum buchungstag")
CLOCK = _words("heure hora ora orario godzina cas tid tijd aika ido hour", r"time\b zeit\b tijdstip klokke tidpunkt")
# What is left of a name without these is its subject: Buchung, in Buchungstag and Buchungszeit.
WHEN = re.compile(
    r"\b(?:d[aeiou]?|of|day|local|utc|gmt|dt|data|fecha|heure|hora|ora|orario|godzina|cas|hour)\b"
    r"|(?:date|datum|dato|tag|dag|time|uhrzeit|zeit|tijdstip|tijd|tid)\b"
)
BOOKING = _words("tx txn trx tran trans", "transa book buchung post operat operac operaz")
UNNAMED = re.compile(r"column_\d+")
CARD = _words("cardholder cardmember carte carta", r"\bcard\b karte tarjeta cartao kaart")
CURRENT_ACCOUNT = _words(
    "iban bic blz value_date date_de_valeur fecha_valor sort_code", "wertstellung valutadat verwendungszweck gegenkonto"
)
ELAPSED = re.compile(
    r"^(?:(?:tx|txn|transaction|event|unix) )?(?:time|timestamp|step|dt|zeit|elapsed)(?: seconds| s)?$"
)
PERSONAL_DATE = _words("dob born", "birth geburt naissance nacimiento nascita geboorte")
FRAUD = _words("frode", "fraud betrug launder chargeback oszust podvod")
LABEL = _words("y label target class outcome klasse classe clase cible", "default churn anomal")
KIND = _words(
    "art typ tipo soort mcc kind rodzaj canal kanal mode method",
    r"type categor kategor channel operat operac operaz buchungstext umsatzart typ\b",
)
PLACE = _words(
    "state city town land pays pais ort stadt ville region bank banque banco branch plz",
    r"country state\b zip postal postcode province district city\b",
)
CURRENCY = _words("ccy curr? monn mena", "currency wahrung waehrung devise moneda divisa moeda waluta munt")

# Values, not names.
CURRENCY_CODES = (
    "EUR|USD|GBP|CHF|JPY|CNY|CAD|AUD|NZD|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|TRY|RUB|UAH|INR|BRL|MXN|ZAR|SGD|HKD|KRW|"
    "AED|SAR|ILS|NGN|KES|IDR|THB|MYR|PHP|ARS|CLP|COP|PEN|EGP|MAD|PKR|BDT|VND|TWD|QAR|KWD|BHD|RSD|HRK|GHS|KZT|RMB"
)
MONEY_IN = _words(
    r"^[chk]$ ^in$ \w+_in$ cr crdt haben bij abono ingreso entrada entrata avere prijem income incoming salary refund "
    "interest_(?:paid|earned) dividend wplyw",
    r"^credit(?!_card|_transfer) ^kredit\b deposit inflow eingang einnahme gutschrift accredit uznanie received "
    "insattning indbetal innbetal bijschrijving",
)
MONEY_OUT = _words(
    r"^[ds]$ ^out$ \w+_out$ dr db dbit soll af cargo gasto saida uscita dare vydaj expense outgoing purchase "
    "payment(?!_received) uttag",
    "debit debet withdraw outflow ausgang ausgabe lastschrift belastung obciazenie afschrijving",
)
CARD_REPAID = re.compile(r"payment.*(?:received|thank)|paiement.*merci|zahlung.*(?:erhalten|dank)")
YES = re.compile(r"1|y|t|yes|true|ja|oui|si|sim|tak|ano|fraud\w*|bad|positive")

# What stands for a missing number or date.
BLANK = (
    r"(?i)^(?:|n/?a|n\.[ad]\.?|n/d|nan|nat|null|none|nil|<na>|\\n|[-+]?inf(?:inity)?"
    r"|[$€£]? *[-\u2013\u2014?.*]+ *[$€£]?|(?:0000-00-00|0001-01-01|00[./]00[./]0000)(?:[ T]00:00:00)?"
    r"|#[a-z/0]+[!?]?|unknown|missing|not available|tbd|pending|processing|uncleared|on hold|reserv[a-z]+|vorgemerkt"
    r"|offen|ausstehend|en attente|en cours|pendi?ente|in attesa|in behandeling|blokada|prel[a-zä.]*)$"
)

# Lines that are not rows.
_BALANCE = "balance|saldo|solde|kontostand|zustatek"
_OPENING = "opening|beginning|starting|previous|anfangs|alter|ancien|begin|ingaende|initial|inicial|iniziale|anterior"
_OPENING += "|precedent|poczatkowe|pocatecni|brought forward|b f"
_CLOSING = "closing|ending|end|new|neuer|schluss|nouveau|eind|utgaende|final|finale|koncowe|konecny|carried forward|c f"
_AS_OF = r"(?: (?:as of|as at|on|at|am|vom|per|au|al|en|em))?[\d ]*"
OPENING, CLOSING = (
    re.compile(rf"(?:(?:{which}) ?(?:{_BALANCE})|(?:{_BALANCE}) (?:{which})){_AS_OF}") for which in (_OPENING, _CLOSING)
)
BALANCE_LINE = re.compile(rf"{OPENING.pattern}|{CLOSING.pattern}|(?:{_BALANCE}){_AS_OF}")
TOTAL_START = (
    rf"(?:grand |sub[ -]?|zwischen|sous.|(?:{_OPENING}|{_CLOSING}) ?)?"
    rf"(?:totals?|totale|totaal|totalt|totaux|sum|summe|summa|gesamt\w*|razem|suma|celkem|{_BALANCE})\b"
)
TOTAL = re.compile(
    rf"{TOTAL_START}(?: (?:\d+|amount|general|debits?|credits?|in|out|(?:for|of|des?|der|du|del|fur)\b.*))*"
)


_LETTERS = str.maketrans({"ł": "l", "Ł": "L", "ø": "o", "Ø": "O", "æ": "ae", "ı": "i"})  # noqa: RUF001


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Lower-case words without accents: `TxAmount_EUR` gives `tx amount eur`."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name.translate(_LETTERS)))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", bare)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def says(name: str, *meanings: re.Pattern[str]) -> bool:
    """Whether a name has any of the meanings."""
    return any(meaning.search(plain(name)) for meaning in meanings)


def names_money(name: str) -> bool:
    return says(name, AMOUNT, BALANCE, MONEY) and not says(name, RATE, KEY, CODE, NUMBER)


def names_code(name: str) -> bool:
    """Whether the name promises keys or codes, whose dots and dashes are not those of a number or a date."""
    numbers_something = says(name, NUMBER) and says(name, ACCOUNT, CUSTOMER, PARTY, RECORD)
    return (says(name, KEY, CODE) or numbers_something) and not says(name, DATE, AMOUNT, BALANCE, QUANTITY)


def is_blank(cell: str) -> bool:
    return re.match(BLANK, cell) is not None


def possible_clocks(names: Iterable[str]) -> list[str]:
    """The columns that could hold the times of day of another's dates."""
    return [name for name in names if says(name, CLOCK) or UNNAMED.fullmatch(name)]

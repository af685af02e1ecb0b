"""What column names and a few values mean, in the main European languages."""

import re
import unicodedata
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
    "to dest destination shop store tiers recipient receiver creditor",
    "merch payee counterpart partner beneficia vendor supplier terminal empfae?nger begue?nstig auftraggeber "
    "gegenkonto hae?ndler commercant comercio esercente contrepartie controparte contraparte tegenrekening tegenpartij "
    "odbiorca kontrahent protiuc mottagare",
)
FREE_TEXT = _words(
    "memo text details? notes? comments? reason ref desc opis popis tytul motif name naam nom nombre nome address",
    "descri narrati reference referenz particulars verwendungszweck beschreibung libelle concepto causale omschrijving "
    "mededeling beskrivning remittance",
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
    "amt value sum valor umsatz summa suma somme",
    "amount betrag montant importe importo bedrag kwota castka belopp belob montante osszeg",
)
BALANCE = _words("bal stan", "balance saldo solde kontostand zustatek egyenleg")
DEBIT = _words(
    "dr soll af out cargos? debe uscite dare paid_out wydatki vydaj",
    r"debit debet withdraw outflow ausgang ausgabe belastung addebit obciazen",
)
CREDIT = _words(
    "cr haben bij in abonos? haber entrate avere paid_in wplywy prijem",
    "credit kredit deposit inflow eingang einnahme gutschrift uznan",
)
SECONDARY = _words(
    "value valeur valor valuta posted old prev previous before opening due end last local fx fee tax vat limit",
    "origin foreign wertstellung settle expir available fremd",
)
DATE = _words(
    "dt ts day tag dia jour data when", r"date datum fecha time zeit tag\b wertstellung created booked posted"
)
DAY = _words("date dob fecha", "datum buchungstag")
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
    "AED|SAR|ILS|NGN|KES|IDR|THB|MYR|PHP"
)
MONEY_IN = _words(
    "^c$ ^h$ ^in$ cr crdt haben bij abono ingreso entrata avere prijem income incoming salary refund cash_in money_in",
    r"^credit(?!_card) ^kredit\b deposit inflow eingang einnahme gutschrift accredit uznanie received",
)
MONEY_OUT = _words(
    "^d$ ^s$ ^out$ dr db dbit soll af cargo gasto uscita dare vydaj expense outgoing purchase payment cash_out",
    "money_out debit debet withdraw outflow ausgang ausgabe lastschrift belastung obciazenie",
)
YES = re.compile(r"1|y|t|yes|true|ja|oui|si|sim|tak|ano|fraud\w*|bad|positive")
TOTAL = re.compile(
    r"(?:grand |sub ?|closing |ending |end|final |new )?"
    r"(?:totals?|totale|totaal|sum|summe|gesamt\w*|balance|saldo|solde|kontostand|razem|suma|celkem)\b"
)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Lower-case words without accents: `TxAmount_EUR` gives `tx amount eur`."""
    bare = "".join(c for c in unicodedata.normalize("NFKD", name.replace("ł", "l")) if not unicodedata.combining(c))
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

"""Statements in the many ways that banks write them. Every value is invented."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import counterfoil as cf
from counterfoil.files.source import load
from counterfoil.files.write import write

# The text, its encoding, and the number of rows, signed total and first day that it holds.
STATEMENTS = {
    "a summary above, and an opening balance": (
        "Description,,Summary Amt.\n"
        'Beginning balance as of 03/01/2024,,"1,000.00"\n'
        'Total credits,,"2,000.00"\n'
        'Total debits,,"-45.10"\n'
        'Ending balance as of 03/31/2024,,"2,954.90"\n'
        "\n"
        "Date,Description,Amount,Running Bal.\n"
        '03/01/2024,Beginning balance as of 03/01/2024,,"1,000.00"\n'
        '03/04/2024,"CORNER SHOP","-45.10","954.90"\n'
        '03/15/2024,"ACME PAYROLL","2,000.00","2,954.90"\n',
        "utf-8",
        (2, 1954.9, "2024-03-04"),
    ),
    "no header, two columns of money": (
        "03/15/2024,SHOP,45.10,,954.90\n03/16/2024,PAY,,2000.00,2954.90\n03/18/2024,CAFE,5.00,,2949.90\n",
        "utf-8",
        (3, 1949.9, "2024-03-15"),
    ),
    "no header and no balance": (
        "2024-03-15,SHOP,45.10,,4500****1234\n"
        "2024-03-16,PAYMENT THANK YOU,,200.00,4500****1234\n"
        "2024-03-18,CAFE,5.00,,4500****1234\n",
        "utf-8",
        (3, 149.9, "2024-03-15"),
    ),
    "no header, under a title as wide as the table": (
        '"Compte de chèques";"Compte";****1234;31/03/2024;;1 234,56\n'
        "15/03/2024;PAIEMENT CB;FACTURE;BOULANGERIE;16/03/2024;-4,50\n"
        "18/03/2024;VIREMENT;SALAIRE;ACME;18/03/2024;1 500,00\n",
        "cp1252",
        (2, 1495.5, "2024-03-15"),
    ),
    "a Dutch type column": (
        '"Datum","Naam / Omschrijving","Rekening","Tegenrekening","Code","Af Bij","Bedrag (EUR)",'
        '"Mutatiesoort","Mededelingen"\n'
        '"20240315","Bakker","NL20INGB0001234567","","BA","Af","4,50","Betaalautomaat","Pasvolgnr: 001"\n'
        '"20240301","Werk BV","NL20INGB0001234567","NL02ABNA0123456789","OV","Bij","1500,00",'
        '"Overschrijving","Loon"\n',
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "a type column with only debits": (
        "Datum;Naam;Af Bij;Bedrag\n20240315;Bakker;Af;4,50\n20240316;Slager;Af;5,50\n",
        "utf-8",
        (2, -10, "2024-03-15"),
    ),
    "a type column with only credits": (
        "Datum;Naam;Af Bij;Bedrag\n" + "20240315;Werk;Bij;4,50\n" * 6,
        "utf-8",
        (6, 27, "2024-03-15"),
    ),
    "plus signs and decimal commas in quotes": (
        "IBAN,Munt,Volgnr,Datum,Rentedatum,Bedrag,Saldo na trn,Naam tegenpartij\n"
        'NL20INGB0001234567,EUR,000000000000001,2024-03-01,2024-03-01,"+1500,00","+1600,00",Werk\n'
        'NL20INGB0001234567,EUR,000000000000002,2024-03-02,2024-03-01,"-4,50","+1595,50",Bakker\n',
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "S and H, with dated balances below": (
        '"Volksbank"\n'
        '"Umsatzanzeige"\n'
        '"BLZ:";"12345678";;"Datum:";"01.04.2024"\n'
        '"Konto:";"1234";;"Uhrzeit:";"10:00:00"\n'
        "\n"
        '"Buchungstag";"Valuta";"Empfänger/Zahlungspflichtiger";"Vorgang/Verwendungszweck";'
        '"Kundenreferenz";"Währung";"Umsatz";" "\n'
        '"15.03.2024";"15.03.2024";"Bäcker";"Lastschrift\n'
        'Brot";;"EUR";"4,50";"S"\n'
        '"01.03.2024";"01.03.2024";"Firma";"Lohn";;"EUR";"1.500,00";"H"\n'
        "\n"
        '"01.03.2024";;;;"Anfangssaldo";"EUR";"100,00";"H"\n'
        '"15.03.2024";;;;"Endsaldo";"EUR";"1.595,50";"H"\n',
        "cp1252",
        (2, 1495.5, "2024-03-01"),
    ),
    "a dated closing line": (
        "Umsätze Girokonto;;;;Kundennummer: 123 456\n"
        "01.03.2024 - 31.03.2024\n"
        "Letzter Kontostand;;;;100,00;EUR\n"
        "Vorgemerkte und noch nicht gebuchte Umsätze sind nicht Bestandteil dieser Übersicht.\n"
        "Buchungstag;Wert;Umsatzart;Begünstigter / Auftraggeber;Soll;Haben;Währung\n"
        '15.03.2024;15.03.2024;"Kartenzahlung";Bäcker;-4,50;;EUR\n'
        '01.03.2024;01.03.2024;"Gutschrift";Firma;;1.500,00;EUR\n'
        "Kontostand;31.03.2024;;;1.595,50;EUR\n",
        "cp1252",
        (2, 1495.5, "2024-03-01"),
    ),
    "an undated row and a balance below": (
        ";\n"
        '"Umsätze Girokonto";"Zeitraum: 30 Tage";\n'
        '"Neuer Kontostand";"1.595,50 EUR";\n'
        "\n"
        '"Buchungstag";"Wertstellung (Valuta)";"Vorgang";"Buchungstext";"Umsatz in EUR";\n'
        '"offen";"--";"Kartenverfügung";"Kiosk";"-1,00";\n'
        '"15.03.2024";"15.03.2024";"Lastschrift";"Bäcker";"-4,50";\n'
        '"01.03.2024";"01.03.2024";"Übertrag";"Firma";"1.500,00";\n'
        "\n"
        '"Alter Kontostand";"100,00 EUR";\n',
        "cp1252",
        (3, 1494.5, "2024-03-01"),
    ),
    "gross, fee and net": (
        '"Date","Time","TimeZone","Name","Type","Status","Currency","Gross","Fee","Net","Balance"\n'
        '"15/03/2024","09:05:01","GMT","Ann","Website Payment","Completed","GBP","100.00","-3.20","96.80","96.80"\n'
        '"16/03/2024","19:05:01","GMT","Bo","Website Payment","Completed","GBP","50.00","-1.70","48.30","145.10"\n'
        '"17/03/2024","10:00:00","GMT","","Withdrawal","Completed","GBP","-100.00","0.00","-100.00","45.10"\n',
        "utf-8",
        (3, 45.1, "2024-03-15"),
    ),
    "a card with spending positive": (
        "Date,Description,Amount\n03/15/2024,SHOP,45.10\n03/16/2024,AUTOPAY PAYMENT - THANK YOU,-200.00\n",
        "utf-8",
        (2, 154.9, "2024-03-15"),
    ),
    "a card with spending negative": (
        "Transaction Date,Post Date,Description,Category,Type,Amount,Memo\n"
        "03/15/2024,03/16/2024,SHOP,Shopping,Sale,-45.10,\n"
        "03/16/2024,03/16/2024,Payment Thank You-Mobile,,Payment,200.00,\n",
        "utf-8",
        (2, 154.9, "2024-03-15"),
    ),
    "a card whose balance is a debt": (
        "Date,Card Member,Description,Amount,Balance\n"
        "03/15/2024,A B,SHOP,45.10,145.10\n"
        "03/16/2024,A B,CAFE,4.90,150.00\n"
        "03/17/2024,A B,PAYMENT RECEIVED,-100.00,50.00\n",
        "utf-8",
        (3, 50, "2024-03-15"),
    ),
    "one more separator in rows than in the header": (
        "Details,Posting Date,Description,Amount,Type,Balance,Check or Slip #\n"
        'DEBIT,03/18/2024,"CAFE",-5.00,DEBIT_CARD, ,,\n'
        'CREDIT,03/16/2024,"PAY",2000.00,ACH_CREDIT,2954.90,,\n'
        'DEBIT,03/15/2024,"SHOP",-45.10,DEBIT_CARD,954.90,,\n',
        "utf-8",
        (3, 1949.9, "2024-03-15"),
    ),
    "pound signs in a legacy encoding": (
        '"Account Name:","Flex ****12345"\n'
        '"Account Balance:","£2954.90"\n'
        '"Available Balance: ","£2954.90"\n'
        "\n"
        '"Date","Transaction type","Description","Paid out","Paid in","Balance"\n'
        '"04 Mar 2024","Visa purchase","SHOP","£45.10","","£954.90"\n'
        '"05 Mar 2024","Bank credit","ACME","","£2000.00","£2954.90"\n',
        "cp1252",
        (2, 1954.9, "2024-03-04"),
    ),
    "Polish, with a legal note": (
        "Bank S.A.;\n"
        "#Klient;\n"
        "JAN NOWAK;\n"
        "\n"
        "#Za okres:;\n"
        "01.03.2024;31.03.2024;\n"
        "#Saldo początkowe;100,00 PLN;\n"
        "\n"
        "#Data operacji;#Data księgowania;#Opis operacji;#Tytuł;#Nadawca/Odbiorca;#Numer konta;"
        "#Kwota;#Saldo po operacji;\n"
        '2024-03-01;2024-03-01;PRZELEW PRZYCHODZĄCY;"PENSJA";"FIRMA";\'12345678901234567890123456\';'
        "1 500,00;1 600,00;\n"
        '2024-03-02;2024-03-02;ZAKUP PRZY UŻYCIU KARTY;"SKLEP";"  ";\'\';-4,50;1 595,50;\n'
        "\n"
        ";;;;;;#Saldo końcowe;1 595,50 PLN;\n"
        "\n"
        "Niniejszy dokument sporządzono na podstawie art. 7 Ustawy.\n",
        "cp1250",
        (2, 1495.5, "2024-03-01"),
    ),
    "Swedish, with a true minus sign": (
        "Bokföringsdag;Belopp;Avsändare;Mottagare;Namn;Rubrik;Saldo;Valuta\n"
        "Reserverat;\u221212,00;;;;KIOSK;;SEK\n"
        "2024/03/15;\u22124,50;1234 56 78901;;;ICA;1595,50;SEK\n"
        "2024/03/01;1500,00;;1234 56 78901;;Lön;1600,00;SEK\n",
        "utf-8-sig",
        (3, 1483.5, "2024-03-01"),
    ),
    "Norwegian, out and in": (
        '"Dato";"Forklaring";"Rentedato";"Ut fra konto";"Inn på konto"\n'
        '"15.03.2024";"Kiwi";"15.03.2024";4.5;""\n'
        '"01.03.2024";"Lønn";"01.03.2024";"";1500\n',
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "Finnish, with tabs and empty rows": (
        "Kirjauspäivä\tArvopäivä\tMäärä\tSaaja/Maksaja\tViite\t\n"
        "\n"
        "15.3.2024\t15.3.2024\t-4,50\tKauppa\t\t\n"
        "\n"
        "1.3.2024\t1.3.2024\t1500,00\tFirma\t\t\n",
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "Hungarian dates and forints": (
        "Dátum;Közlemény;Összeg;Egyenleg\n"
        "2024.03.01.;Bér;150 000 Ft;160 000 Ft\n"
        "2024.03.15.;Bolt;-4 500 Ft;155 500 Ft\n",
        "utf-8",
        (2, 145500, "2024-03-01"),
    ),
    "lakhs, ruled lines and a summary below": (
        "Statement of account\n"
        "Date,Narration,Chq./Ref.No.,Value Dt,Withdrawal Amt.,Deposit Amt.,Closing Balance\n"
        "********,**********,************,********,******************,******************,******************\n"
        '15/03/24,UPI-SHOP,0000412345678901,15/03/24,450.00,,"99,550.00"\n'
        '16/03/24,SALARY,0000412345678902,16/03/24,,"1,50,000.00","2,49,550.00"\n'
        "********,**********,************,********,******************,******************,******************\n"
        "STATEMENT SUMMARY :-,,,,,,\n"
        "Opening Balance,,,Dr Count,Cr Count,Debits,Credits\n"
        '"1,00,000.00",,,1,1,450.00,"1,50,000.00"\n'
        "Generated On: 01-Apr-2024,,,,,,\n",
        "utf-8",
        (2, 149550, "2024-03-15"),
    ),
    "Cr and Dr in brackets": (
        "Date,Particulars,Amount,Balance\n"
        "15-Mar-2024,Shop,450.00(Dr),550.00(Cr)\n"
        "16-Mar-2024,Pay,1500.00(Cr),2050.00(Cr)\n",
        "utf-8",
        (2, 1050, "2024-03-15"),
    ),
    "mostly credits": (
        "Date,Particulars,Amount\n" + "15-Mar-2024,Someone,450.00 Cr\n" * 9 + "16-Mar-2024,Other,50.00 Dr\n",
        "utf-8",
        (10, 4000, "2024-03-15"),
    ),
    "C and D after the amount": (
        "Data;Histórico;Valor\n"
        "14/03/2024;SALDO ANTERIOR;100,00 C\n"
        "15/03/2024;PIX ENVIADO;4,50 D\n"
        "16/03/2024;PIX RECEBIDO;1.500,00 C\n"
        "16/03/2024;SALDO FINAL;1.595,50 C\n",
        "utf-8",
        (2, 1495.5, "2024-03-15"),
    ),
    "French months and a cell of several lines": (
        "Date;Libellé;Débit euros;Crédit euros;\n"
        '15 janv. 2024;"CARTE\n'
        "BOULANGERIE\n"
        "\n"
        '";4,50;;\n'
        "1er févr. 2024;VIR SALAIRE;;1\xa0500,00;\n",
        "cp1252",
        (2, 1495.5, "2024-01-15"),
    ),
    "Spanish dates in words": (
        "FECHA OPERACIÓN;FECHA VALOR;CONCEPTO;IMPORTE EUR;SALDO\n"
        "15 de marzo de 2024;15/03/2024;Compra;-4,50€;1.595,50€\n"
        "1 de marzo de 2024;01/03/2024;Nómina;1.500,00€;1.600,00€\n",
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "sums without a label": (
        "Data Operazione,Data Valuta,Entrate,Uscite,Descrizione\n"
        "15/03/2024,15/03/2024,,-4.5,Bar\n"
        "01/03/2024,01/03/2024,1500,,Stipendio\n"
        ",,1500,-4.5,\n",
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "whole francs with a dash": (
        "sep=;\n"
        "Datum;Text;Belastung CHF;Gutschrift CHF;Saldo CHF\n"
        "15.03.2024;Coop;4.50;;1\u2019595.50\n"
        "01.03.2024;Lohn;;1\u2019500.\u2013;1\u2019600.\u2013\n"
        "\n"
        "Disclaimer:\n"
        "Dies ist kein Kontoauszug, sondern eine Übersicht; ohne Gewähr\n",
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "a spreadsheet's accounting format": (
        "Date,Payee,Debit,Credit,Balance\n"
        '"Friday, March 1, 2024",Pay, $-   ," $1,500.00 "," $1,400.00 "\n'
        '"Friday, March 15, 2024",Shop," $1,450.00 ", $-   , $(50.00)\n'
        'Total,," $1,450.00 "," $1,500.00 ",\n',
        "utf-8",
        (2, 50, "2024-03-01"),
    ),
    "irregular quotes": (
        '="Account",="Date",Amount,Text\n'
        '="00123",="2024-03-01",1500.00,"He said "hi" twice"\n'
        '="00123",="2024-03-15",-4.50,"a \\"b\\", c"\n',
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "no header, compact dates and two balances": (
        "123456789\tEUR\t20240301\t100,00\t1600,00\t20240301\t1500,00\tSEPA Overboeking   Werk BV\n"
        "123456789\tEUR\t20240315\t1600,00\t1595,50\t20240315\t-4,50\tBEA Bakker, PAS123\n",
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "no header, and a pending row first": (
        "Pending,Kiosk,-1.00\n15/03/2024,Shop,-4.50\n01/03/2024,Pay,1500.00\n",
        "utf-8",
        (3, 1494.5, "2024-03-01"),
    ),
    "sections and subtotals": (
        "Date,Description,Amount\n"
        "Pending Transactions\n"
        "03/18/2024,CAFE,-1.00\n"
        "Posted Transactions\n"
        "03/15/2024,SHOP,-4.50\n"
        "Subtotal,,-5.50\n"
        "02/01/2024,PAY,1500.00\n"
        ",Subtotal,1500.00\n"
        ",,1494.50\n",
        "utf-8",
        (3, 1494.5, "2024-02-01"),
    ),
    "a table of the account above": (
        "Account,Holder,Date from,Date to,Opening amount,Currency\n"
        "12345678,A Smith,2024-03-01,2024-03-31,100.00,EUR\n"
        "\n"
        "Date,Text,Amount\n"
        "2024-03-01,Pay,1500.00\n"
        "2024-03-15,Shop,-4.50\n",
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "a single credit": (
        "Date,Text,Amount\n2024-03-01,Acme,1500.00\n",
        "utf-8",
        (1, 1500, "2024-03-01"),
    ),
    "names in an unknown language": (
        "Päev;Selgitus;Kogus\n01.03.2024;Palk;1500\n15.03.2024;Pood;-4,5\n",
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "Japanese": (
        "日付,摘要,出金,入金,残高\n"
        '2024年3月1日,給与,,"150,000","160,000"\n'
        '2024年3月15日,コンビニ,450,,"159,550"\n'
        '2024年3月16日,コンビニ,550,,"159,000"\n',
        "cp932",
        (3, 149000, "2024-03-01"),
    ),
    "day numbers with fractions": (
        "Date,Note,Amount\n45352.5,Pay,1500.00\n45366.25,Shop,-4.50\n",
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "a shop called Total": (
        "Date,Note,Amount\n2024-03-01,Pay,1500.00\n2024-03-15,Total,-4.50\n,TOTAL STATION 12,-1.00\n",
        "utf-8",
        (3, 1494.5, "2024-03-01"),
    ),
    "a column of signs": (
        "Date;Note;+/-;Amount\n2024-03-01;Pay;+;1500,00\n2024-03-15;Shop;-;4,50\n",
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "zeros in the unused column": (
        "Date,Note,Amount Debit,Amount Credit,Balance\n"
        "2024-03-01,Pay,0.00,1500.00,1600.00\n"
        "2024-03-15,Shop,-4.50,0.00,1595.50\n"
        "2024-03-16,Notice,0.00,0.00,1595.50\n",
        "utf-8",
        (3, 1495.5, "2024-03-01"),
    ),
    "as a database client prints it": (
        "Date       | Note  |   Amount\n"
        "-----------+-------+---------\n"
        "2024-03-01 | Pay   |  1500.00\n"
        "2024-03-15 | Shop  |    -4.50\n"
        "(2 rows)\n",
        "utf-8",
        (2, 1495.5, "2024-03-01"),
    ),
    "an overdrawn balance": (
        "Date,Description,Debit,Credit,Balance\n15/03/2024,Shop,4.50,,4.50 OD\n16/03/2024,Pay,,1500.00,1495.50\n",
        "utf-8",
        (2, 1495.5, "2024-03-15"),
    ),
}


@pytest.mark.parametrize(("text", "encoding", "expected"), STATEMENTS.values(), ids=STATEMENTS)
def test_rows_total_and_first_day(tmp_path, text, encoding, expected):
    (tmp_path / "in.csv").write_bytes(text.encode(encoding))
    cf.convert(tmp_path / "in.csv", tmp_path / "out.parquet", canonical=True)
    rows = pl.read_parquet(tmp_path / "out.parquet")
    assert (len(rows), round(rows["amount"].sum(), 2), str(rows["time"][0])[:10]) == expected


def test_a_guessed_sign_names_the_option(tmp_path, caplog):
    (tmp_path / "in.csv").write_text("Date,Text,Amount\n" + "2024-03-15,Shop,4.50\n" * 6)
    assert cf.inspect(tmp_path / "in.csv", shape="ledger").ledger["net_amount"] == -27
    assert "--sign money-in" in caplog.text
    assert cf.inspect(tmp_path / "in.csv", shape="ledger", sign="money-in").ledger["net_amount"] == 27


def test_of_two_dates_the_balances_pick_the_booking(tmp_path):
    (tmp_path / "in.csv").write_text(
        "First,Second,Amount,Balance\n2024-03-09,2024-03-10,-1.00,99.00\n2024-03-02,2024-03-11,-2.00,97.00\n"
        "2024-03-07,2024-03-12,-4.00,93.00\n2024-03-01,2024-03-13,-8.00,85.00\n"
    )
    found = cf.inspect(tmp_path / "in.csv")
    assert (found.schema.roles.time, found.ledger["balance_breaks"]) == ("Second", 0)


PIECES = [
    *",;\t|\n\"'-+.():é#/\\=\r\0",
    "1",
    "31",
    "2024",
    "9" * 20,
    "1e999",
    "NaN",
    "März",
    "CR",
    "14:05",
    "+99:99",
    "Total",
]


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(
    text=st.sampled_from([text for text, _, _ in STATEMENTS.values()]),
    damage=st.lists(
        st.tuples(st.integers(0, 600), st.integers(0, 12), st.sampled_from(PIECES)), min_size=1, max_size=4
    ),
)
def test_a_damaged_statement_is_read_or_refused_in_words(tmp_path_factory, text, damage):
    for place, length, piece in damage:
        place %= len(text)
        text = text[:place] + piece + text[place + length :]
    path, copy = (tmp_path_factory.getbasetemp() / name for name in ("damaged.csv", "copy.csv"))
    path.write_bytes(text.encode())
    try:
        source = load(path)
    except cf.CounterfoilError:
        return
    assert 0 < len(source.frame) <= text.count("\n") + text.count("\r") + 1
    write(source.frame, copy, source.layout)

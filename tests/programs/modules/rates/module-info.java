module rates {
  requires ledger;

  provides ledger.Rate with rates.Standard;
}

module ledger {
  exports ledger;

  uses ledger.Rate;
}

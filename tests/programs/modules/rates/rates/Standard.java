package rates;

public class Standard implements ledger.Rate {
  @Override
  public int percent() {
    return 19;
  }
}

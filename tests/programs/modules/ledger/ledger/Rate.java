package ledger;

public interface Rate {
  int percent();
}

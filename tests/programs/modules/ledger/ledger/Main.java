package ledger;

import java.util.ServiceLoader;

/** On a classpath it would be in no named module, and find no rate. */
public class Main {
  public static void main(String[] args) {
    System.out.println(Main.class.getModule() + " " + String.join(" ", args));
    for (Rate rate : ServiceLoader.load(Rate.class)) {
      System.out.println(rate.getClass().getModule() + " " + rate.percent());
    }
  }
}

package jvmpods.programs;

import io.quarkus.runtime.QuarkusApplication;
import io.quarkus.runtime.annotations.QuarkusMain;
import org.eclipse.microprofile.config.inject.ConfigProperty;

/** Prints a setting and its arguments, and exits with their number. */
@QuarkusMain
public class Greeter implements QuarkusApplication {
  @ConfigProperty(name = "greeting")
  String greeting;

  @Override
  public int run(String... args) {
    System.out.println(greeting + " " + String.join(" ", args));
    return args.length;
  }
}

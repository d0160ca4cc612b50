package jvmpods.programs;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;

/** Prints a setting, and loads the classes that its arguments name. */
@SpringBootApplication
public class Plugins {
  public static void main(String[] args) throws Exception {
    var settings = SpringApplication.run(Plugins.class).getEnvironment();
    System.out.println("size " + settings.getProperty("ledger.size"));
    for (String name : args) {
      System.out.println(Class.forName(name));
    }
  }
}

import org.springframework.boot.CommandLineRunner;
import org.springframework.boot.SpringApplication;

/** Spring Boot logs the exception itself, and keeps the JVM from printing it. */
public class InSpring implements CommandLineRunner {
  public static void main(String[] args) {
    SpringApplication.run(InSpring.class, args);
  }

  @Override
  public void run(String... args) {
    Speak.main(args);
  }
}

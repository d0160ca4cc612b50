package billing;

import org.springframework.batch.core.Job;
import org.springframework.batch.core.Step;
import org.springframework.batch.core.job.builder.JobBuilder;
import org.springframework.batch.core.repository.JobRepository;
import org.springframework.batch.core.step.builder.StepBuilder;
import org.springframework.batch.repeat.RepeatStatus;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.PlatformTransactionManager;

/** A job of two steps, with the `main` that Spring Initializr writes. The second needs the table `orders`. */
@SpringBootApplication
public class Billing {
  private final JobRepository repository;
  private final PlatformTransactionManager transactions;
  private final JdbcTemplate database;

  Billing(JobRepository repository, PlatformTransactionManager transactions, JdbcTemplate database) {
    this.repository = repository;
    this.transactions = transactions;
    this.database = database;
  }

  public static void main(String[] args) {
    SpringApplication.run(Billing.class, args);
  }

  @Bean
  Job job() {
    return new JobBuilder("billing", repository)
        .start(step("prepare", "CREATE TABLE invoices (amount int)"))
        .next(step("bill", "INSERT INTO invoices SELECT amount FROM orders"))
        .build();
  }

  private Step step(String name, String sql) {
    return new StepBuilder(name, repository)
        .tasklet(
            (contribution, chunk) -> {
              database.execute(sql);
              return RepeatStatus.FINISHED;
            },
            transactions)
        .build();
  }
}

package io.batchbus.cli;

import io.batchbus.cli.demo.DemoCommand;
import io.batchbus.cli.demo.PrecompileCommand;
import io.batchbus.cli.inspect.CheckCommand;
import io.batchbus.cli.inspect.DoctorCommand;
import io.batchbus.cli.inspect.PreviewCommand;
import io.batchbus.cli.inspect.ProfileCommand;
import io.batchbus.cli.monitor.LsCommand;
import io.batchbus.cli.monitor.MetricsCommand;
import io.batchbus.cli.monitor.StopCommand;
import io.batchbus.cli.monitor.TopCommand;
import io.batchbus.cli.serve.HostCommand;
import io.batchbus.cli.serve.ServeCommand;
import io.batchbus.cli.serve.WorkCommand;
import io.batchbus.cli.sweep.RunCommand;
import io.batchbus.pipeline.spec.OptionException;
import io.batchbus.text.Printable;
import java.util.List;
import java.util.Objects;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ScopeType;
import picocli.CommandLine.UnmatchedArgumentException;

/** Parses the command line, and runs its command. */
@Command(
    name = "batchbus",
    description = "Prepares each training batch once, for every training job on the machine.",
    mixinStandardHelpOptions = true,
    versionProvider = CommandParser.Version.class,
    scope = ScopeType.INHERIT,
    sortOptions = false,
    abbreviateSynopsis = true)
final class CommandParser {
  private static final List<Class<?>> COMMANDS =
      List.of(
          ServeCommand.class,
          RunCommand.class,
          LsCommand.class,
          TopCommand.class,
          StopCommand.class,
          CheckCommand.class,
          PreviewCommand.class,
          ProfileCommand.class,
          DoctorCommand.class,
          MetricsCommand.class,
          WorkCommand.class,
          DemoCommand.class,
          PrecompileCommand.class,
          HostCommand.class);

  private CommandParser() {}

  static int execute(String[] words) {
    // Each command that picocli has to inspect costs start-up time.
    List<Class<?>> named =
        COMMANDS.stream()
            .filter(each -> (words[0] + "Command").equalsIgnoreCase(each.getSimpleName()))
            .toList();
    CommandLine line = new CommandLine(new CommandParser());
    (named.isEmpty() ? COMMANDS : named).forEach(line::addSubcommand);
    line.setExpandAtFiles(false)
        .setCaseInsensitiveEnumValuesAllowed(true)
        .setUsageHelpLongOptionsMaxWidth(26)
        .setParameterExceptionHandler((e, _) -> misuse(e))
        .setExecutionExceptionHandler(
            (e, command, _) -> {
              if (e instanceof OptionException) {
                return misuse(new ParameterException(command, e.getMessage()));
              }
              return Main.report(e).orElseThrow(() -> e);
            });
    return line.execute(words);
  }

  private static int misuse(ParameterException e) {
    System.err.println("error: " + Printable.of(String.valueOf(e.getMessage())));
    if (e instanceof UnmatchedArgumentException unknown
        && e.getCommandLine().getCommand() instanceof RunCommand) {
      unknown.printSuggestions(e.getCommandLine().getErr());
      System.err.println("The jobs' command and its options go after --");
    } else if (String.valueOf(e.getMessage()).contains("--batch")) {
      System.err.println("Each consumer chooses its own batch size.");
    } else if (e instanceof UnmatchedArgumentException unknown
        && !unknown.isUnknownOption()
        && e.getCommandLine().getCommandSpec().positionalParameters().stream()
            .anyMatch(each -> each.paramLabel().equals("SOURCE"))) {
      System.err.println("There is one SOURCE. Put a pattern in quotes, or join several with ::");
    } else {
      UnmatchedArgumentException.printSuggestions(e, e.getCommandLine().getErr());
    }
    System.err.println("See: " + e.getCommandLine().getCommandSpec().qualifiedName() + " --help");
    return 2;
  }

  static final class Version implements CommandLine.IVersionProvider {
    @Override
    public String[] getVersion() {
      String version = Main.class.getPackage().getImplementationVersion();
      return new String[] {"batchbus " + Objects.requireNonNullElse(version, "(unpackaged)")};
    }
  }
}

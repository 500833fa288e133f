package io.batchbus.pipeline.stage;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.stage.SharedResults.Claim;
import io.batchbus.pipeline.stage.SharedResults.Result;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.IntStream;

/**
 * Takes items through the first Python steps that other recipes have too, so that those run once.
 * Steps come in groups, and only a group's result passes from one recipe to another.
 */
final class CommonSteps implements AutoCloseable {
  /** The room for a request's saved results is this, and a multiple of its inputs. */
  private static final long MIN_SAVED_BYTES = 16 << 20;

  private static final long MAX_SAVED_BYTES = 96 << 20;

  /** The maker of a result may have begun its block a little later. */
  private static final long GRACE_NS = TimeUnit.SECONDS.toNanos(1);

  /** Items after that many groups. */
  record Progress(List<PythonItem> items, int groups) {}

  /** How many items it has taken from other recipes. */
  final LongAdder taken = new LongAdder();

  private final PythonRequest.Target target;
  private final SharedResults shared;

  /** For each group, what stands for the input and all steps up to its end. */
  private final List<String> keys;

  /** It gives up on a group whose results cannot be saved, or it would run twice each time. */
  private final List<String> joined = new ArrayList<>();

  CommonSteps(PythonRequest.Target target, SharedResults shared, Optional<String> input) {
    this.target = target;
    this.shared = shared;
    PythonCall call = target.call();
    keys =
        input.stream()
            .flatMap(text -> call.groups().stream().map(digest -> digest + call.draws() + text))
            .toList();
    joined.addAll(keys);
    shared.join(keys);
  }

  Progress run(List<PythonItem> items, StageContext context) {
    Progress progress = new Progress(items, 0);
    for (int end : cuts()) {
      Optional<List<PythonItem>> next = advance(progress, end, context);
      if (next.isEmpty()) {
        giveUp(keys.get(end - 1));
        break;
      }
      progress = new Progress(next.get(), end);
    }
    return progress;
  }

  /** Returns the numbers of groups after which another recipe goes its own way. */
  private synchronized List<Integer> cuts() {
    List<Integer> cuts = new ArrayList<>();
    int later = 1;
    for (String key : joined.reversed()) {
      int recipes = shared.recipesWith(key);
      if (recipes > later) {
        cuts.addFirst(keys.indexOf(key) + 1);
        later = recipes;
      }
    }
    return cuts;
  }

  private synchronized void giveUp(String key) {
    if (joined.remove(key)) {
      shared.leave(List.of(key));
    }
  }

  private Optional<List<PythonItem>> advance(Progress from, int end, StageContext context) {
    List<PythonItem> items = new ArrayList<>(from.items);
    PythonCall call = target.call();
    List<Claim> claims =
        shared.claim(
            items.stream()
                .map(
                    item ->
                        new SharedResults.Key(keys.get(end - 1), item.sample(), item.seed(call)))
                .toList());
    List<Integer> own =
        IntStream.range(0, items.size()).filter(i -> claims.get(i).isOwn()).boxed().toList();
    try {
      List<Result> made = make(from, own, end, context);
      if (made.size() < own.size()) {
        return Optional.empty();
      }
      for (int i = 0; i < own.size(); i++) {
        shared.settle(claims.get(own.get(i)), Optional.of(made.get(i)));
      }
    } catch (BatchbusException e) {
      if (context.leftNs(target.host()) <= 0) {
        own.forEach(i -> claims.get(i).result().completeExceptionally(e));
      }
      throw e;
    } finally {
      own.forEach(i -> shared.settle(claims.get(i), Optional.empty()));
    }
    List<Integer> missed = new ArrayList<>();
    for (int i = 0; i < items.size(); i++) {
      Optional<Result> result = await(claims.get(i), context);
      if (result.isEmpty()) {
        missed.add(i);
        continue;
      }
      items.set(i, items.get(i).with(result.get().saved()));
      if (!claims.get(i).isOwn()) {
        result.get().printed().forEach(target.host()::show);
        taken.increment();
      }
    }
    List<Result> late = make(from, missed, end, context);
    for (int i = 0; i < late.size(); i++) {
      items.set(missed.get(i), items.get(missed.get(i)).with(late.get(i).saved()));
    }
    return late.size() < missed.size() ? Optional.empty() : Optional.of(items);
  }

  /** Returns a result for each chosen item, or none at all if one cannot be saved. */
  private List<Result> make(Progress from, List<Integer> chosen, int end, StageContext context) {
    List<Result> results = new ArrayList<>();
    if (chosen.isEmpty()) {
      return results;
    }
    List<PythonItem> items = chosen.stream().map(from.items::get).toList();
    long room = Math.min(MIN_SAVED_BYTES + 3 * PythonRequest.inputBytes(items), MAX_SAVED_BYTES);
    PythonRequest request = new PythonRequest(target, items, room, context);
    PythonWorker.Reply reply = request.save(from.groups, end);
    long at = 0;
    for (long length : reply.text().lines().map(Long::valueOf).toList()) {
      byte[] saved = request.output().asSlice(at, length).toArray(JAVA_BYTE);
      results.add(
          new Result(
              MemorySegment.ofArray(saved), results.isEmpty() ? reply.printed() : List.of()));
      at += length;
    }
    return results;
  }

  /**
   * If the steps have hung for its maker, and little time is left to try them, that is its error.
   */
  private Optional<Result> await(Claim claim, StageContext context) {
    try {
      return claim.result().get(context.leftNs(target.host()) + GRACE_NS, TimeUnit.NANOSECONDS);
    } catch (ExecutionException e) {
      if (context.leftNs(target.host()) < target.host().limit().toNanos() / 2) {
        throw (BatchbusException) Objects.requireNonNull(e.getCause());
      }
      return Optional.empty();
    } catch (TimeoutException _) {
      return Optional.empty();
    } catch (InterruptedException _) {
      Thread.currentThread().interrupt();
      throw new BatchbusException("the stream has ended during a Python step");
    }
  }

  @Override
  public synchronized void close() {
    shared.leave(joined);
    joined.clear();
  }
}

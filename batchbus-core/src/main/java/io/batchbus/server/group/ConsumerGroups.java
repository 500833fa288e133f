package io.batchbus.server.group;

import io.batchbus.protocol.Frame;
import io.batchbus.protocol.ProtocolException;
import io.batchbus.protocol.Selection;
import io.batchbus.text.Printable;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;

/** A stream's consumers. It checks each newcomer, and puts it into its group. */
public final class ConsumerGroups {
  private static final int MAX_CONSUMERS = 256;
  private static final int MAX_CLIENT_NAME = 32;
  private static final long MAX_FIRST_PASS = 1L << 48;

  private final ConsumerGroup.Context context;
  private final Map<Integer, ConsumerGroup> groups = new LinkedHashMap<>();
  private final Map<Integer, GroupMember> members = new LinkedHashMap<>();

  ConsumerGroups(ConsumerGroup.Context context) {
    this.context = context;
  }

  /** Admits a client, or throws. The callback must send its welcome, which precedes all offers. */
  public GroupMember attach(
      GroupMember.Client client,
      Frame.Attach request,
      Selection selection,
      Optional<Frame.Seed> wanted,
      Consumer<GroupMember> welcome) {
    check(request, wanted);
    ConsumerGroup group = groupFor(client.id(), request, selection);
    GroupMember member = group.admit(client, request);
    members.put(client.id(), member);
    Optional<Frame.Seed> own = wanted.filter(_ -> request.group().rank() == 0);
    if (own.isPresent() && group.rewind(own.get().firstPass())) {
      context.shared().seed = own.get();
    }
    welcome.accept(member);
    if (context.order().plan().isShortForBuckets(group.batchRows())) {
      member.send(
          new Frame.Warning(
              "the stream has too little memory to sort this job's batches well. Raise --memory, or lower the batch size"));
    }
    own.map(Frame.Seed::origin)
        .filter(origin -> !origin.isEmpty() && !origin.equals(context.shared().seed.origin()))
        .ifPresent(origin -> member.send(seedNotice(origin)));
    group.advance();
    return member;
  }

  private void check(Frame.Attach request, Optional<Frame.Seed> wanted) {
    Frame.Group group = request.group();
    if (consumers().size() >= MAX_CONSUMERS || group.size() > MAX_CONSUMERS) {
      throw new ProtocolException(
          "the stream has its limit of %d consumers. Close some".formatted(MAX_CONSUMERS));
    }
    if (request.client().length() > MAX_CLIENT_NAME) {
      throw new ProtocolException("its name has over %d characters".formatted(MAX_CLIENT_NAME));
    }
    if (group.rank() >= group.size()) {
      throw new ProtocolException("its rank is outside its group");
    }
    if (wanted.filter(own -> own.firstPass() >= MAX_FIRST_PASS).isPresent()) {
      throw new ProtocolException("its first pass is too high");
    }
    if (context.order().plan().bucketBatches() > 0 && request.slicing().offset() != 0) {
      throw ProtocolException.refusal(
          "an offset would cut across the batches of bucket_by. Leave one of them out");
    }
    context.order().check(request);
  }

  private static Frame.Warning seedNotice(String origin) {
    return new Frame.Warning(
        ("this job shares its batches with one that is seeded differently, so %s does not fix their"
                + " order or augmentation. For batches of its own, pass seed= to share() or load()")
            .formatted(Printable.of(origin)));
  }

  private ConsumerGroup groupFor(int id, Frame.Attach request, Selection selection) {
    for (ConsumerGroup group : groups.values()) {
      if (group.hasRoomFor(request.group())) {
        if (!group.attachedWith.equals(selection)
            || !group.request.mixing().equals(request.mixing())) {
          throw ProtocolException.refusal(
              "the ranks of a group have different subsets or shares. Give all the same: the group divides it");
        }
        if (!sharedOptions(group.request).equals(sharedOptions(request))) {
          throw ProtocolException.refusal(
              "rank %d has %s, and the others of its group have %s. Give all ranks the same options"
                  .formatted(
                      request.group().rank(),
                      sharedOptions(request),
                      sharedOptions(group.request)));
        }
        return group;
      }
    }
    ConsumerGroup group = new ConsumerGroup(id, request, selection, context);
    groups.put(id, group);
    return group;
  }

  private static String sharedOptions(Frame.Attach request) {
    return "world size %d, batch size %s, offset %d, reorder %d%s"
        .formatted(
            request.group().size(),
            request.batchSize() == 0 ? "unset" : request.batchSize(),
            request.slicing().offset(),
            request.slicing().reorderSeed(),
            request.slicing().dropsLast() ? ", drop_last" : "");
  }

  /** Returns the pass at which the stream last started. */
  public long firstPass() {
    return context.shared().seed.firstPass();
  }

  /** Returns the member on that connection, if it has attached. */
  public Optional<GroupMember> member(int client) {
    return Optional.ofNullable(members.get(client));
  }

  public void disconnect(GroupMember member) {
    members.remove(member.client.id());
    if (member.group.disconnect(member)) {
      groups.remove(member.group.id);
    }
  }

  ConsumerGroup group(int id) {
    return Objects.requireNonNull(groups.get(id));
  }

  Collection<ConsumerGroup> all() {
    return groups.values();
  }

  /** Returns the members that still read. Others stay connected while they hold blocks. */
  public List<GroupMember> consumers() {
    return members.values().stream().filter(member -> member.isConsuming).toList();
  }
}

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.concurrent.Executors;

/**
 * An emulator that hands its Glue requests to gluestore, through the foreign function API of Java
 * 22.
 *
 * <p>Run it as {@code java --enable-native-access=ALL-UNNAMED Emulator.java LIBRARY [STORE]}. It
 * prints its address, and stops when its standard input ends.
 */
public final class Emulator {
  private Emulator() {}

  record Reply(int status, byte[] json) {}

  /** The four functions of gluestore.h. */
  @SuppressWarnings("restricted")
  static final class Gluestore implements AutoCloseable {
    private static final MemoryLayout REPLY = MemoryLayout.structLayout(ADDRESS, JAVA_LONG);

    private final MethodHandle call;
    private final MethodHandle free;
    private final MethodHandle close;
    private final MemorySegment store;

    /** With a null path the store is in memory. */
    Gluestore(Path library, String path) throws IOException {
      SymbolLookup symbols = SymbolLookup.libraryLookup(library, Arena.global());
      MethodHandle open =
          link(
              symbols,
              "gluestore_open",
              FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS, ADDRESS, ADDRESS));
      call =
          link(
              symbols,
              "gluestore_call",
              FunctionDescriptor.of(
                  JAVA_INT, ADDRESS, ADDRESS, ADDRESS, ADDRESS, JAVA_LONG, ADDRESS));
      free = link(symbols, "gluestore_free", FunctionDescriptor.ofVoid(ADDRESS));
      close = link(symbols, "gluestore_close", FunctionDescriptor.of(JAVA_INT, ADDRESS, ADDRESS));
      try (Arena arena = Arena.ofConfined()) {
        MemorySegment opened = arena.allocate(ADDRESS);
        check(
            invoke(
                reply ->
                    (int) open.invokeExact(text(arena, path), MemorySegment.NULL, opened, reply)));
        store = opened.get(ADDRESS, 0);
      }
    }

    /** Any number of threads may call it at once. */
    Reply call(String operation, String authorization, byte[] body) throws IOException {
      try (Arena arena = Arena.ofConfined()) {
        MemorySegment bytes = arena.allocateFrom(JAVA_BYTE, body);
        return invoke(
            reply ->
                (int)
                    call.invokeExact(
                        store,
                        text(arena, operation),
                        text(arena, authorization),
                        bytes,
                        bytes.byteSize(),
                        reply));
      }
    }

    /** No call may be under way. */
    @Override
    public void close() throws IOException {
      check(invoke(reply -> (int) close.invokeExact(store, reply)));
    }

    private interface Function {
      int fill(MemorySegment reply) throws Throwable;
    }

    private Reply invoke(Function function) throws IOException {
      try (Arena arena = Arena.ofConfined()) {
        MemorySegment reply = arena.allocate(REPLY);
        int status = function.fill(reply);
        byte[] json =
            reply
                .get(ADDRESS, 0)
                .reinterpret(reply.get(JAVA_LONG, ADDRESS.byteSize()))
                .toArray(JAVA_BYTE);
        free.invokeExact(reply);
        return new Reply(status, json);
      } catch (Throwable cause) {
        throw new IOException("cannot call gluestore", cause);
      }
    }

    private static void check(Reply reply) throws IOException {
      if (reply.status() != 200) {
        throw new IOException(new String(reply.json(), UTF_8));
      }
    }

    private static MethodHandle link(SymbolLookup symbols, String name, FunctionDescriptor type) {
      return Linker.nativeLinker().downcallHandle(symbols.find(name).orElseThrow(), type);
    }

    private static MemorySegment text(Arena arena, String text) {
      return text == null ? MemorySegment.NULL : arena.allocateFrom(text);
    }
  }

  private static void answer(Gluestore glue, HttpExchange exchange) throws IOException {
    try (exchange) {
      // Glue names its operation in a header, and Lake Formation in the path.
      String target = exchange.getRequestHeaders().getFirst("X-Amz-Target");
      String operation = target == null ? exchange.getRequestURI().getPath() : target;
      String authorization = exchange.getRequestHeaders().getFirst("Authorization");
      Reply reply = glue.call(operation, authorization, exchange.getRequestBody().readAllBytes());
      exchange.getResponseHeaders().set("Content-Type", "application/x-amz-json-1.1");
      exchange.sendResponseHeaders(reply.status(), reply.json().length);
      exchange.getResponseBody().write(reply.json());
    }
  }

  public static void main(String[] arguments) throws IOException {
    try (var glue =
            new Gluestore(Path.of(arguments[0]), arguments.length > 1 ? arguments[1] : null);
        var threads = Executors.newCachedThreadPool()) {
      var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
      server.createContext("/", exchange -> answer(glue, exchange));
      server.setExecutor(threads);
      server.start();
      System.out.println("http://127.0.0.1:" + server.getAddress().getPort());
      System.in.readAllBytes();
      server.stop(0);
    }
  }
}

package compat;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;

/** Calls methods by name with arguments given as text, so that one source serves every Redisson version. */
public final class Calls {
    private Calls() {}

    /** Calls the overload of {@code name} whose parameters the arguments spell. A class stands for its statics. */
    public static Object call(Object target, String name, String... args) throws Exception {
        Class<?> type = target instanceof Class<?> c ? c : target.getClass();
        for (Method method : type.getMethods()) {
            if (!method.getName().equals(name) || method.getParameterCount() != args.length) {
                continue;
            }
            Object[] values = new Object[args.length];
            Arrays.setAll(values, i -> parse(method.getParameterTypes()[i], args[i]).orElse(null));
            if (!Arrays.asList(values).contains(null)) {
                return invoke(method, target, values);
            }
        }
        throw new NoSuchMethodException(type.getName() + "." + name + " with " + args.length + " such arguments");
    }

    private static Object invoke(Method method, Object target, Object[] values) throws Exception {
        try {
            return method.invoke(target, values);
        } catch (InvocationTargetException e) {
            throw e.getCause() instanceof Exception cause ? cause : e;
        }
    }

    /** A list is written {@code [a b]}, a duration {@code PT1S}, an enum constant by its name. */
    private static Optional<?> parse(Class<?> type, String text) {
        boolean list = text.matches("\\[[0-9a-f ]+]");
        if (type == List.class && list) {
            return Optional.of(List.of(text.substring(1, text.length() - 1).split(" ")));
        } else if (type == String.class && !list) {
            return Optional.of(text);
        } else if (type == int.class && text.matches("-?\\d+")) {
            return Optional.of(Integer.valueOf(text));
        } else if (type == long.class && text.matches("-?\\d+")) {
            return Optional.of(Long.valueOf(text));
        } else if (type == boolean.class && text.matches("true|false")) {
            return Optional.of(Boolean.valueOf(text));
        } else if (type == Duration.class && text.startsWith("PT")) {
            return Optional.of(Duration.parse(text));
        } else if (type.isEnum()) {
            return Arrays.stream(type.getEnumConstants()).filter(c -> c.toString().equals(text)).findAny();
        }
        return Optional.empty();
    }
}

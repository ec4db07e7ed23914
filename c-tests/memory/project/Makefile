program: main.o libcounter.so
	$(CC) $(LDFLAGS) main.o -L. -lcounter -Wl,-rpath,'$$ORIGIN' -o $@

libcounter.so: counter.o
	$(CC) $(LDFLAGS) -shared $< -o $@

%.o: %.c
	$(CC) -Wall -Wextra -Werror -g -fPIC $(CFLAGS) -c $< -o $@

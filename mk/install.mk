PREFIX ?= /usr/local
DIST ?= dist

.PHONY: install uninstall dist

# Under sudo there is often no cargo: then what an earlier `make` left is installed.
install: $(if $(shell command -v $(CARGO)),all)
	packaging/package.sh install "$(DESTDIR)$(PREFIX)"

uninstall:
	packaging/package.sh uninstall "$(DESTDIR)$(PREFIX)"

dist: all
	packaging/package.sh dist "$(DIST)"

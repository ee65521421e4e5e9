# Under /usr and /usr/local, systemd looks in both of these.
systemdsystemunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d

dist_systemdsystemunit_DATA = %D%/inferd.socket %D%/inferd-http.socket %D%/inferd-nvidia.service
nodist_systemdsystemunit_DATA = %D%/inferd.service
dist_sysusers_DATA = %D%/sysusers.d/inferd.conf

%D%/inferd.service: %D%/inferd.service.in Makefile
	@$(MKDIR_P) %D%
	$(AM_V_GEN)$(fill_in_paths) $(srcdir)/$@.in >$@
CLEANFILES += %D%/inferd.service
EXTRA_DIST += %D%/inferd.service.in

# What the service needs to start. A config file that the operator has changed is left alone.
installed_config = '$(DESTDIR)$(sysconfdir)/inferd/inferd.conf'
install-data-hook: daemon/inferd.conf
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)/inferd' '$(DESTDIR)$(modeldir)'
	test -e $(installed_config) || $(INSTALL_DATA) daemon/inferd.conf $(installed_config)
uninstall-hook:
	! cmp -s daemon/inferd.conf $(installed_config) || rm $(installed_config)

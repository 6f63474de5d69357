package config

import (
	"strings"
	"time"
)

// Access says who may do what, and over what time quotas are measured.
type Access struct {
	AllowEveryoneIfNoACLFound bool `setting:"allow.everyone.if.no.acl.found"`
	// SuperUsers holds names, without "User:".
	SuperUsers []string

	QuotaWindows           int           `setting:"quota.window.num"`
	QuotaWindow            time.Duration `setting:"quota.window.size.seconds"`
	ControllerQuotaWindows int           `setting:"controller.quota.window.num"`
	ControllerQuotaWindow  time.Duration `setting:"controller.quota.window.size.seconds"`
}

// HasAuthorizer reports whether ACLs are enforced.
func (b *Broker) HasAuthorizer() bool { return b.view().get("authorizer.class.name") != "" }

const standardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"

func accessSettings() []*setting {
	return []*setting{
		row("authorizer.class.name", text, "", "Switches on ACLs and the audit log. Give every node the same value.").
			where("empty, "+standardAuthorizer+" or StandardAuthorizer", isBuiltInAuthorizer),
		row("super.users", text, null, "Principals that may do everything.").
			where("principals such as User:admin, with semicolons between them", func(value string) bool { _, ok := parseSuperUsers(value); return ok }).hidden(),
		row("allow.everyone.if.no.acl.found", boolean, "false", "Opens a resource to everyone while no ACL covers it.").hidden(),
		row("quota.window.num", integer, "11", "A client that has been quiet may use its quota for one less than this many windows at once.").atLeast(1),
		row("quota.window.size.seconds", integer, "1", "The length of those windows, and the longest pause that a quota on request time imposes.").atLeast(1),
		row("controller.quota.window.num", integer, "11", "A client that has been quiet may use its controller_mutation_rate for this many windows at once.").atLeast(1),
		row("controller.quota.window.size.seconds", integer, "1", "The length of those windows.").atLeast(1),
	}
}

// isBuiltInAuthorizer also takes the class that had the same rules under ZooKeeper.
func isBuiltInAuthorizer(name string) bool {
	return name == "" || name == standardAuthorizer || name == "StandardAuthorizer" || name == "kafka.security.authorizer.AclAuthorizer"
}

// parseSuperUsers splits at semicolons, because the names in certificates hold commas.
func parseSuperUsers(value string) (names []string, ok bool) {
	for item := range strings.SplitSeq(value, ";") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		name, isUser := strings.CutPrefix(item, "User:")
		if !isUser || name == "" {
			return nil, false
		}
		names = append(names, name)
	}
	return names, true
}

// Access reads the settings of that name, which never change while a node runs.
func (b *Broker) Access() (a Access) {
	v := b.view()
	v.fill(&a)
	a.SuperUsers, _ = parseSuperUsers(v.get("super.users"))
	return a
}

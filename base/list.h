/* An intrusive, circular, doubly linked list. A head and a link are the same type. */
#pragma once

#include "base/arithmetic.h"

struct list {
    struct list *previous;
    struct list *next;
};

#define LIST_INITIALIZER(head) \
    {                          \
        &(head), &(head)       \
    }

static inline void list_init(struct list *head)
{
    head->previous = head;
    head->next = head;
}

/* Of a link: true when it is in no list. */
static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_insert_before(struct list *position, struct list *link)
{
    link->previous = position->previous;
    link->next = position;
    position->previous->next = link;
    position->previous = link;
}

static inline void list_append(struct list *head, struct list *link)
{
    list_insert_before(head, link);
}

static inline void list_prepend(struct list *head, struct list *link)
{
    list_insert_before(head->next, link);
}

/* Leaves the link initialised, so removing it again is harmless. */
static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* The entry that holds `link`, or NULL when that is the head. */
static inline void *list_entry_at(const struct list *head, struct list *link, size_t offset)
{
    return link == head ? NULL : (char *)link - offset;
}

#define LIST_FIRST(head, type, member) ((type *)list_entry_at(head, (head)->next, offsetof(type, member)))
#define LIST_LAST(head, type, member) ((type *)list_entry_at(head, (head)->previous, offsetof(type, member)))
#define LIST_NEXT(head, entry, member) \
    ((__typeof__(entry))list_entry_at(head, (entry)->member.next, offsetof(__typeof__(*(entry)), member)))

/* LIST_FOR_EACH(struct request, request, &queue, link) { ... } */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define LIST_FOR_EACH(type, entry, head, member) \
    for (type *entry = LIST_FIRST(head, type, member); entry; entry = LIST_NEXT(head, entry, member))

/* The body may remove or free `entry`, and no other. */
#define LIST_FOR_EACH_SAFE(type, entry, head, member)                 \
    for (type *entry = LIST_FIRST(head, type, member), *entry##_next; \
         entry && (entry##_next = LIST_NEXT(head, entry, member), true); entry = entry##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
